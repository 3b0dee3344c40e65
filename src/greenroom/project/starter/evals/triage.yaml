# yaml-language-server: $schema=../greenroom.schema.json
version: 1
name: Email triage
target: flow:handle_email # module:function; add `node: classify` to test that node alone
mocks:
  open_ticket: {returns: TEST-1} # no real ticket is opened
checks:
  - exact_match: {field: classification}
  - tool_count: {expected: {open_ticket: 1}}
cases:
  - id: double-charge
    inputs: {email: I was charged twice this month.}
    expected: {classification: billing}
  - id: crash-on-start
    inputs: {email: The app crashes when I open it.}
    expected: {classification: technical}
  - file: more-emails.csv
