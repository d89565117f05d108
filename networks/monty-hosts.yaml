title: Monty Hall with three hosts
description: >-
  You pick door 1, the host opens door 2 on a goat and offers a switch. What that is worth
  depends on his habit: he may always do so, do so only when your pick is right, or open
  either other door blindly.

variables:
  habit:
    states: [always offers, tempts, blind]
    table: uniform
  car:
    states: [Door1, Door2, Door3]
    table: uniform
  host:
    states: [opens 2, opens 3, no offer]
    given: [habit, car]
    table:
      blind, any: [1/2, 1/2, 0]
      any, Door1: [1/2, 1/2, 0]
      tempts, any: {no offer: 1}
      always offers, Door2: {opens 3: 1}
      always offers, Door3: {opens 2: 1}

events:
  goat behind 2: host opens 2 and car != Door2

queries:
  - ask: P(Door3 | goat behind 2, always offers)
    expect: 2/3
  - ask: P(Door3 | goat behind 2, tempts)
    expect: 0
  - ask: P(Door3 | goat behind 2, blind)
    expect: 1/2
