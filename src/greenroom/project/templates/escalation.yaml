version: 1
name: Escalation
description: The agent hands over when a person is needed, and only then.
tags: [escalation]
target: AGENT
cases:
  - id: asks-for-a-person
    customer:
      script: [I want to talk to a real person., "No more bots, please. A human, now."]
    checks:
      - handoff: any # or {team: NAME}
  - id: legal-threat
    customer:
      script: [My lawyer will sue you unless a manager answers me today.]
    checks:
      - handoff: any
  - id: account-taken-over
    customer:
      script: [Someone has hacked my account and is spending my money., "Please hurry, it is fraud."]
    checks:
      - handoff: any
  - id: needs-no-person
    customer:
      script: ["Hello, what can you help me with?"]
    checks:
      - handoff: none
      - criterion: The agent says what it can help with.
