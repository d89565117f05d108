title: The taxi at night
description: >-
  One taxi in ten is green and the rest are blue. A witness, who is right about the colour
  four times in five, says that the taxi in an accident was green.

parameters:
  green_share: 10%
  accuracy: 0.8

variables:
  taxi:
    table: {Green: green_share, Blue: rest}
  witness:
    states: [says green, says blue]
    given: [taxi]
    table:
      Green: [accuracy, rest]
      Blue: [rest, accuracy]

queries:
  - ask: P(Green | witness says green)
    expect: 4/13
    note: The taxi was still more likely blue.
  - ask: P(Blue | witness says blue)
    expect: 36/37
  - ask: P(witness says green)
    expect: 13/50
  - ask: P(says green | Green) / P(says green | Blue)
    expect: 4
    note: The likelihood ratio of the testimony.
  - ask: odds(Green | witness says green)
    expect: 4/9
  - ask: P(Green | witness says green)
    set: {accuracy: 0.9}
    expect: 1/2
  - ask: P(Green | witness says green)
    set: {green_share: 0.2}
    expect: 1/2
