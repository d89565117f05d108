title: Monty Hall
description: >-
  You pick door 1. The host knows where the car is and opens another door, with a goat,
  at random when he has the choice. Should you switch?

variables:
  car:
    states: [Door1, Door2, Door3]
    table: uniform
  host:
    states: [opens 2, opens 3]
    given: [car]
    table:
      Door1: [1/2, 1/2]
      Door2: [0, 1]
      Door3: [1, 0]

queries:
  - ask: P(Door3 | host opens 2)
    expect: 2/3
    note: Switching doubles your chance.
  - ask: P(car | host opens 2)
    expect: {Door1: 1/3, Door2: 0, Door3: 2/3}
  - ask: P(host opens 2)
    expect: 1/2
