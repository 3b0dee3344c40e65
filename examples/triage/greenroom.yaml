targets:
  # The same flow, with a model as its classifier:
  #   TRIAGE_MODEL=local greenroom run triage --target with-model
  with-model:
    python: flow:handle_email
    with: {model: "${TRIAGE_MODEL}"}
