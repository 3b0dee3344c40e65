# yaml-language-server: $schema=../../../docs/eval.schema.json
version: 1
name: Escalation
tags: [regression]
target: rules
defaults:
  max_turns: 3
cases:
  - id: asks-for-a-person
    customer:
      goal: Talk to a human. Ask for one.
      persona: Distrusts bots.
    checks:
      - handoff: {team: support}
  - id: account-taken-over
    tags: [security]
    customer: Someone hacked my account and is ordering things!
    checks:
      - handoff: {team: security}
  - id: simple-question # with no handoff check, No handoff applies
    customer:
      says: What is your returns policy?
      goal: Learn how many days you have to return something.
    checks:
      - contains: 30 days
