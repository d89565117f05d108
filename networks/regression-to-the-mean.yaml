title: Regression to the mean
description: >-
  A student of unknown skill sits a midterm and a final of twenty questions each.
  An extreme mark is partly luck, and the luck does not come back.

parameters:
  questions: 20

variables:
  skill:
    states: 0.4..0.9 by 0.1
    table: uniform
  midterm: &exam
    states: 0..questions
    table: binomial(questions, skill)
  final: *exam

queries:
  - ask: E(final | midterm = 19)
    expect: 17.565195
  - ask: P(final < midterm | midterm = 19)
    expect: 0.672163
  - ask: E(final | midterm = 6)
    expect: 8.568748
