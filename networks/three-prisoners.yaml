title: The three prisoners
description: >-
  One of A, B and C is pardoned. A asks the warden to name one of the other two who is not.
  The warden names B.

variables:
  pardoned:
    states: [A, B, C]
    table: uniform
  named:
    states: [B, C]
    weight: named != pardoned

queries:
  - ask: P(pardoned = A | named = B)
    expect: 1/3
    note: A has learnt nothing about himself.
  - ask: P(pardoned = C | named = B)
    expect: 2/3
