title: A replication
description: >-
  Two small studies test the same effect. The first is significant, so the effect is very
  probably real. Yet the second is more likely than not to miss it.

parameters:
  group_size: 15

variables:
  effect:
    states: [0, 0.2, 0.5, 0.8]
    table: uniform
  z(i in 1..2):
    states: -4..8 by 0.1
    table: normal(effect * sqrt(group_size / 2), 1)

events:
  found: z(1) >= 2
  replicated: z(2) >= 2

queries:
  - ask: P(replicated | found)
    expect: 0.448277
  - ask: P(effect > 0 | found)
    expect: 0.973940
  - ask: P(z(1) + z(2) >= 2.8 | found, not replicated)
    expect: 0.805666
    note: Pooled, the two studies are usually still significant.
