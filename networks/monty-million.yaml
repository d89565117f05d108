title: Monty Hall with a million doors
description: >-
  You pick door 1. The host opens every other door but one, and all show goats.
  The one that he leaves shut is door 777,777.

parameters:
  doors: 1000000
  spared: 777777

variables:
  car:
    states: 1..doors
    table: uniform
  left shut:
    description: Whether the door that the host leaves shut is the spared one.
    table: 1 / (doors - 1) if car = 1 else car = spared

queries:
  - ask: P(car = spared | left shut)
    expect: 999999/1000000
