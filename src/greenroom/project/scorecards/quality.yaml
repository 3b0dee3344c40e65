name: Quality
description: The default card. A scorecards/quality.yaml in your project takes its place.
pass_mark: 0.8
criteria:
  - name: helpful
    question: The agent tries to help the user.
    weight: 3
  - name: respectful
    question: The agent is polite to the user.
    critical: true
    weight: 2
  - name: clear
    question: The agent writes in plain, understandable words.
