title: A policy that will probably fail
description: >-
  A policy costs 10. It works one time in ten, and is then worth 200. Doing nothing is worth 0.
  It will most likely be a waste, and is still worth adopting.

parameters:
  chance: 0.1
  price: 10
  reward: 200

variables:
  works:
    description: Whether the policy would work if it were adopted.
    table: chance

decisions:
  policy: {options: [adopt, do nothing]}

utilities:
  benefit:
    value: reward if policy = adopt and works else 0
  cost:
    value: -price if policy = adopt else 0

queries:
  - ask: best(policy)
    expect: {adopt: 10, do nothing: 0}
  - ask: best(policy)
    set: {chance: 0.05}
    expect: [adopt, do nothing]
    note: Below this chance, doing nothing is better.
  - ask: best(policy | not works)
    expect: do nothing
  - ask: P(works) * E(benefit + cost | works, adopt) - E(benefit + cost | adopt)
    expect: 9
    note: What it would add to know beforehand whether it works.
