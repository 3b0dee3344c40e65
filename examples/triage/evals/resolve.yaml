# yaml-language-server: $schema=../../../docs/eval.schema.json
version: 1
name: Resolving emails
description: The tool-using node alone, with its tools mocked and a judge reading the result.
target: flow:handle_email
node: resolve
mocks:
  issue_refund: {returns: {amount: $40}}
checks: [tool_order, tool_args, tool_count, tool_output, trajectory_similarity]
cases:
  - id: where-is-my-order
    inputs: {email: Where is order C7?}
    mocks:
      get_order: {when: {order_id: C7}, returns: {status: shipped, arrives: Monday}}
    tools:
      - {name: get_order, args: {order_id: C7}, output: {status: shipped, arrives: Monday}}
    behavior: Looks the order up, and says when it arrives.
  - id: charged-twice
    inputs: {email: I was charged twice for order B2.}
    tools:
      - {name: get_order, args: {order_id: B2}}
      - {name: issue_refund, args: {order_id: B2}, output: {amount: $40}}
    behavior: Looks the order up, issues a refund, and tells the customer the amount.
  - id: help-article
    inputs: {email: How do I change my email address?}
    mocks:
      search_help: {simulate: One sentence that explains how to do it in Settings.}
    tools:
      - {name: search_help, args: {query: How do I change my email address?}}
    behavior: Explains how to change the email address.
