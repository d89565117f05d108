title: Two lotteries
description: >-
  You buy one ticket, in one of two lotteries. Each sells a million tickets at 1. The first
  pays 80,000 prizes of 10, and the second one prize of 800,000. They are worth the same on
  average, and differ only in their risk.

parameters:
  tickets: 1000000
  price: 1
  small_prizes: 80000
  small_prize: 10
  jackpot: 800000

decisions:
  lottery: {options: [many small, one big]}

variables:
  wins:
    given: [lottery]
    table:
      many small: small_prizes / tickets
      one big: 1 / tickets

utilities:
  gain:
    value: wins * (small_prize if lottery = many small else jackpot) - price

queries:
  - ask: best(lottery)
    expect: [many small, one big]
    note: Either ticket loses a fifth of its price.
  - ask: E(gain | lottery = many small)
    expect: -1/5
  - ask: E(gain | lottery = one big)
    expect: -1/5
  - ask: Var(gain | lottery = many small)
    expect: 184/25
  - ask: Var(gain | lottery = one big)
    expect: 15999984/25
