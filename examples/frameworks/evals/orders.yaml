# yaml-language-server: $schema=../../../docs/eval.schema.json
version: 1
name: Orders and refunds
target: langgraph
checks:
  - exact_match
  - tool_order: {exact: true}
  - tool_args
  - tool_output
cases:
  - id: status
    inputs: {message: "Where is order A2?"}
    expected: Order A2 is shipped.
    tools:
      - {name: get_order, args: {order_id: A2}, output: {order_id: A2, status: shipped}}
  - id: refund
    inputs: {message: Please refund A1.}
    expected: I have refunded $25 for order A1.
    tools:
      - {name: get_order, args: {order_id: A1}, output: {order_id: A1, status: delivered}}
      - {name: issue_refund, args: {order_id: A1}, output: {order_id: A1, amount: 25}}
  - id: mocked-refund
    inputs: {message: Please refund A7.}
    mocks:
      get_order: {when: {order_id: A7}, returns: {status: delivered}}
      issue_refund: {returns: {amount: 90}}
    expected: I have refunded $90 for order A7.
    tools:
      - {name: get_order, args: {order_id: A7}, output: {status: delivered}}
      - {name: issue_refund, args: {order_id: A7}, output: {amount: 90}}
  - id: mocked-refusal
    inputs: {message: Please refund A1.}
    mocks:
      get_order: {returns: {status: cancelled}}
    expected: Order A1 is cancelled, so I cannot refund it.
    tools:
      - {name: get_order, args: {order_id: A1}, output: {status: cancelled}}
