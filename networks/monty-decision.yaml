title: Stay or switch
description: >-
  Monty Hall as a decision. You picked door 1, and have seen the host open another door on
  a goat. You may stay, or switch to the door that he left shut. The car is worth 1.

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

decisions:
  choice: {options: [stay, switch], knows: [host]}

utilities:
  prize:
    given: [choice, host, car]
    table:
      stay, any, Door1: 1
      switch, opens 2, Door3: 1
      switch, opens 3, Door2: 1
      otherwise: 0

queries:
  - ask: best(choice | host opens 2)
    expect: {stay: 1/3, switch: 2/3}
  - ask: best(choice | host opens 3)
    expect: switch
  - ask: P(Door1) * E(prize | Door1, stay) + P(not Door1) * E(prize | not Door1, switch) - E(prize | switch)
    expect: 1/3
    note: What it would add to see the car first.
