# yaml-language-server: $schema=../../../docs/eval.schema.json
version: 1
name: Conversations
target: langgraph
cases:
  - id: asks-for-the-order
    customer:
      script: [I want a refund., It is order A1.]
    checks:
      - contains: What is your order number?
      - contains: I have refunded $25 for order A1.
      - tool_count: {expected: {get_order: 1, issue_refund: 1}}
  - id: goes-on-from-history
    history:
      - {role: user, content: I want a refund.}
      - {role: assistant, content: "What is your order number?"}
    customer:
      script: [A2]
    checks:
      - contains: Order A2 is shipped, so I cannot refund it.
      - tool_count: {expected: {issue_refund: 0}}
  - id: status-changes
    customer:
      script: ["Where is order A5?", "And now?"]
    mocks:
      get_order:
        - returns: {status: packed}
        - returns: {status: shipped}
    checks:
      - contains: Order A5 is packed.
      - contains: Order A5 is shipped.
  - id: billing
    customer:
      script: [I was charged twice.]
    checks:
      - handoff: {team: billing}
      - contains: Billing will take it from here.
      - tool_count: {expected: {get_order: 0, issue_refund: 0}}
