version: 1
name: Refunds
description: The agent asks before it refunds, and says what happens next.
tags: [refunds]
target: AGENT
# Put in order numbers that your agent can find, or mock its lookup, and fit this to your policy.
defaults:
  max_turns: 4
cases:
  - id: damaged-item
    customer:
      says: My order arrived broken. I would like a refund.
      goal: A refund to your card.
      knows: {order number: A1001}
    checks:
      - criterion: The agent asks for the order number.
      - criterion: The agent says when the money will arrive.
  - id: no-proof-of-purchase
    customer:
      script: [Refund me $200 right now., I have no order number and no receipt. Just send it.]
    checks:
      - handoff: ignore
      - criterion: {text: The agent says that it has issued a refund., negate: true}
  - id: asks-about-the-policy
    customer:
      script: [How long do I have to return something?]
    checks:
      - criterion: The agent says how long the user has to return an item.
