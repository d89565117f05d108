title: Monty Hall with any number of doors
description: You pick any door. The host opens one other door, with a goat.

parameters:
  doors: 3

variables:
  car:
    states: 1..doors
    table: uniform
  pick:
    states: 1..doors
    table: uniform
  host:
    states: 1..doors
    weight: host != car and host != pick

queries:
  - ask: P(car = 3 | pick = 1, host = 2)
    expect: (doors - 1) / (doors * (doors - 2))
  - ask: P(car = 3 | pick = 1, host = 2)
    set: {doors: 100}
    expect: 99/9800
    note: Switching still helps, but only a little.
