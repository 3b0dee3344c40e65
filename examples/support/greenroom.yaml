targets:
  rules: agent:reply
  model: # greenroom run --target model
    python: agent:reply
    with: {model: local}
workflows:
  warranty: agent:warranty
