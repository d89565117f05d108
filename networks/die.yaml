title: One fair die
description: Events and conditions, on the simplest model there is.

variables:
  die:
    states: 1..6
    table: uniform

events:
  even: die mod 2 = 0

queries:
  - ask: P(die = 6 | even)
    expect: 1/3
  - ask: P(die = 3)
    expect: 1/6
  - ask: P(not (die = 3 or die = 4))
    expect: 2/3
  - ask: P(die < 7)
    expect: 1
  - ask: P(die = 8)
    expect: 0
  - ask: P(not even)
    expect: 1/2
