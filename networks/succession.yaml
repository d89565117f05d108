title: The rule of succession
description: >-
  The urn's limit as its balls grow without bound. After j white and k black,
  the next is black with probability (k + 1) / (j + k + 2).

parameters:
  draws: 4

variables:
  draw(i in 1..draws):
    table: {black: (blacks(i-1) + 1) / (i + 1), white: rest}
  blacks(0):
    value: 0
  blacks(i in 1..draws - 1):
    description: How many of the first i draws were black.
    value: blacks(i-1) + (draw(i) = black)

queries:
  - ask: P(draw(4) = black | draw(1..3) = [white, black, black])
    expect: 3/5
  - ask: P(draw(1) = black)
    expect: 1/2
  - ask: P(draw(2) = black | draw(1) = black)
    expect: 2/3
