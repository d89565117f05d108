title: The flight instructors
description: >-
  Cadets who are praised tend to fly worse next time, and those who are criticised tend to
  fly better. In this model feedback does nothing at all, and the pattern appears anyway.

variables:
  skill:
    states: [0.3, 0.5, 0.7]
    table: uniform
  first: &flight
    states: 0..10
    table: binomial(10, skill)
  second: *flight
  feedback:
    states: [praise, none, criticism]
    value: praise if first >= 8 else criticism if first <= 2 else none

queries:
  - ask: E(second | do(feedback = praise))
    expect: 5
    note: Giving praise changes nothing.
  - ask: E(second | do(feedback = criticism))
    expect: 5
  - ask: P(second < first | praise)
    expect: 0.747746
  - ask: P(second > first | criticism)
    expect: 0.747746
