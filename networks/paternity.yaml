title: A paternity test
description: >-
  One marker has a rare allele a and a common allele b. The child has an a that cannot
  have come from the mother, and the alleged father has one too.

parameters:
  a_frequency: 0.1

x-founder: &founder
  states: [aa, ab, bb]
  table: [a_frequency^2, 2 * a_frequency * (1 - a_frequency), rest]

x-inheritance: &inheritance
  aa, aa: {aa: 1}
  aa, ab: {aa: 1/2, ab: 1/2}
  aa, bb: {ab: 1}
  ab, aa: {aa: 1/2, ab: 1/2}
  ab, ab: {aa: 1/4, ab: 1/2, bb: 1/4}
  ab, bb: {ab: 1/2, bb: 1/2}
  bb, aa: {ab: 1}
  bb, ab: {ab: 1/2, bb: 1/2}
  bb, bb: {bb: 1}

variables:
  is father:
    table: 1/2
  his father: *founder
  his mother: *founder
  alleged:
    states: [aa, ab, bb]
    given: [his father, his mother]
    table: *inheritance
  other man: *founder
  father:
    states: [aa, ab, bb]
    value: alleged if is father else other man
  mother: *founder
  child:
    states: [aa, ab, bb]
    given: [father, mother]
    table: *inheritance

queries:
  - ask: P(is father | child = ab, mother = bb, alleged = ab)
    expect: 1 / (1 + 2 * a_frequency)
  - ask: P(child = ab | is father) / P(child = ab | not is father)
    given: [mother = bb, alleged = ab]
    expect: 1 / (2 * a_frequency)
    note: The paternity index, a likelihood ratio.
  - ask: P(child = ab | is father) / P(child = ab | not is father)
    given: [mother = bb, his father = ab, his mother = bb]
    expect: 1 / (4 * a_frequency)
    note: The man cannot be tested, but his parents can.
