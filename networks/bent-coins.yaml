title: Bent coins
description: >-
  A coin's bias is unknown, and five of its first six tosses are heads. Now the past does
  bear on the future, but towards more heads, not fewer.

variables:
  bias:
    states: 0.1..0.9 by 0.1
    table: uniform
  toss(i in 1..66):
    table: {heads: bias, tails: rest}

events:
  hot start: count(toss(1..6) = heads) = 5

queries:
  - ask: E(count(toss(7..66) = heads) | hot start)
    expect: 8850/199
    note: Between the 30 of a fair coin and the 50 that the start suggests.
  - ask: P(count(toss(7..66) = heads) > 30 | hot start)
    expect: 0.918131
