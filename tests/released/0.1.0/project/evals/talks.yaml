version: 1
target: flow:reply
scorecard: quality
mocks: {find: {returns: sent}}
checks: [criterion: The agent answers.]
cases:
  - {id: rated, customer: {script: [Where is A1?]}, checks: [rating]}
  - {id: handed-off, customer: {script: [Hello, "A person, please"]}}
