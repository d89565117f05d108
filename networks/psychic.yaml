title: The psychic
description: >-
  One forecaster in a million is psychic, and is right 99% of the time. The rest are right
  2% of the time. A forecaster has just been right.

parameters:
  share: 1e-6
  gifted: 99%
  lucky: 2%

variables:
  psychic:
    table: share
  hit:
    table: gifted if psychic else lucky

queries:
  - ask: P(psychic | hit)
    expect: 1/20203
    note: About fifty times what it was, and still tiny.
