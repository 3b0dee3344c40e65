targets:
  langgraph: with_langgraph:graph
  openai-agents: with_openai_agents:support
  pydantic-ai: with_pydantic_ai:support
  node: # start it first: node server.js
    http: http://127.0.0.1:8787
    reports:
      tool: [get_order, issue_refund]
      handoff:
