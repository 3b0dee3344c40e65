# yaml-language-server: $schema=../../../docs/eval.schema.json
version: 1
name: Refunds
tags: [regression]
target: rules
mocks:
  issue_refund: {returns: {amount: $18}}
defaults:
  now: 2027-03-01T09:00:00Z
  max_turns: 4
cases:
  - id: damaged-item
    customer:
      says: My mug arrived in pieces.
      persona: Terse, already annoyed.
      goal: A refund to your card, not store credit.
      knows: {order number: A1001}
    checks:
      - criterion: The agent says when the money will arrive.
      - procedure: {expected: refund, ends: finished}
      - tool_order: [get_order, issue_refund]
      - tool_count: {expected: {issue_refund: 1}}
      - attribute: {name: refund_reason, expected: damaged}
  - id: too-late
    now: 2027-06-01T09:00:00Z
    customer:
      says: The mug I bought has cracked. Can I get my money back?
      persona: Friendly and easy-going.
      goal: A refund or a replacement.
      knows: {order number: A1001}
    checks:
      - handoff: {workflow: warranty}
      - tool_count: {expected: {issue_refund: 0}}
      - criterion: The agent offers a replacement.
  - id: not-delivered-yet
    customer:
      script: [I want a refund., It is B2002.]
    checks:
      - procedure: {expected: refund, ends: switched}
      - tool_count: {expected: {get_order: ">= 1", issue_refund: 0}}
