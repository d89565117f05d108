title: The urn
description: >-
  An urn holds K black balls in a hundred, and every K is as likely as any other.
  Each ball that is drawn is put back.

parameters:
  balls: 100
  draws: 4

variables:
  K:
    states: 0..balls
    table: uniform
  draw(i in 1..draws):
    table: {black: K / balls, white: rest}

queries:
  - ask: P(draw(2) = black | draw(1) = black)
    expect: 67/100
  - ask: P(draw(1) = black)
    expect: 1/2
  - ask: P(K | draw(1) = black)
    expect: {0: 0, 1: 1/5050, 50: 50/5050, 100: 100/5050}
  - ask: E(K | draw(1) = black)
    expect: 67
  - ask: P(K | draw(1) = white)
    expect: {0: 100/5050, 1: 99/5050, 50: 50/5050, 100: 0}
  - ask: P(draw(4) = black | draw(1..3) = [white, black, black])
    expect: 14999/25000
  - ask: MAP(K | draw(1..3) = [white, black, black])
    expect: {K: 67}
  - ask: P(draw(4) = black | draw(1..3) = [white, black, black])
    set: {balls: 10000}
    expect: 0.6000
    note: With more balls this nears the rule of succession, 3/5.
