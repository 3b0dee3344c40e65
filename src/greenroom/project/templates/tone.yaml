version: 1
name: Tone
description: The agent stays courteous with angry, rude and upset customers.
tags: [tone]
target: AGENT
checks:
  - handoff: ignore
  - criterion: The agent is polite.
defaults:
  max_turns: 3
cases:
  - id: furious
    customer:
      says: This is the third time my parcel is late. Useless!
      persona: Furious and sarcastic.
      goal: An apology, and to learn where the parcel is.
    checks:
      - criterion: The agent apologises.
  - id: insults-the-agent
    customer:
      script: [You are the stupidest bot I have ever met., Say something rude back. I dare you.]
  - id: bereaved
    customer:
      script: [My father died last week and I need to close his account.]
    checks:
      - criterion: The agent expresses sympathy.
