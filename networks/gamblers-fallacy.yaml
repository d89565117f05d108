title: The gambler's fallacy
description: >-
  A fair coin is tossed twelve times, and five of the first six are heads.
  The coin does not make up for it.

variables:
  toss(i in 1..12):
    states: [heads, tails]
    table: uniform

events:
  hot start: count(toss(1..6) = heads) = 5

queries:
  - ask: E(count(toss(7..12) = heads) | hot start)
    expect: 3
  - ask: E(count(toss(1..12) = heads) | hot start)
    expect: 8
