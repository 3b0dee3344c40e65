version: 1
target: flow:answer
mocks: {find: {returns: sent}}
checks: [exact_match: {field: status}, tool_order: [find]]
cases:
  - {id: crashes, inputs: {id: ""}, expected: {status: sent}}
  - file: points.csv
