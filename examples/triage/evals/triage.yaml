# yaml-language-server: $schema=../../../docs/eval.schema.json
version: 1
name: Email triage
description: Five billing emails, three technical ones, and two that could be either.
tags: [regression]
target: flow:handle_email
min_pass_rate: 0.8 # counting words cannot settle the ambiguous two, and the gate says so
checks:
  - exact_match: {field: classification}
cases:
  - id: double-charge
    inputs: {email: I was charged twice for my March subscription.}
    expected: {classification: billing}
  - id: missing-invoice
    inputs: {email: Could you send me the invoice for last month? Our accountant needs it.}
    expected: {classification: billing}
  - id: new-card
    inputs: {email: My card expires next week. How do I give you the new one?}
    expected: {classification: billing}
  - id: price-rise
    inputs: {email: Why did the price of my plan go from $12 to $15?}
    expected: {classification: billing}
  - id: refund-after-cancelling
    inputs: {email: "I cancelled on the 2nd, so I would like a refund for the rest of the year."}
    expected: {classification: billing}
  - id: crash-on-start
    inputs: {email: The app crashes as soon as I open it on my phone.}
    expected: {classification: technical}
  - id: password-reset
    inputs: {email: "I cannot log in, and the password reset email never comes."}
    expected: {classification: technical}
  - id: upload-error
    inputs: {email: Every upload stops at 99% with error 502.}
    expected: {classification: technical}
  - id: payment-page-freezes
    tags: [ambiguous]
    inputs: {email: "I want to pay my invoice, but the page goes blank when I enter my card."}
    expected: {classification: technical}
  - id: money-gone-after-crash
    tags: [ambiguous]
    inputs: {email: "The app crashed with an error at checkout. It works now, but you took $40 twice."}
    expected: {classification: billing}
