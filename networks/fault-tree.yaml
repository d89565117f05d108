title: Loss of cooling
description: >-
  Cooling is lost if the valve sticks or two of three pumps stop. A pump stops when it
  breaks, or when the power that they all share fails. That common cause is the rarest
  event, and matters far more than all the pumps' own faults.

parameters:
  hours: 1
  pump_rate: 1e-6
  valve_rate: 2e-9
  power_rate: 1e-9

variables:
  power fails:
    table: power_rate * hours
  valve sticks:
    table: valve_rate * hours
  breaks(i in 1..3):
    table: pump_rate * hours
  stopped(i in 1..3):
    value: breaks(i) or power fails
  pumping lost:
    value: count(stopped(1..3)) >= 2
  cooling lost:
    value: pumping lost or valve sticks

queries:
  - ask: P(power fails | cooling lost)
    expect: 1e-9 / (1 - (1 - 1e-9) * (1 - 2e-9) * (1 - 3e-12 + 2e-18))
  - ask: P(cooling lost)
    expect: 1 - (1 - 1e-9) * (1 - 2e-9) * (1 - 3e-12 + 2e-18)
  - ask: P(pumping lost | do(power fails = no))
    expect: 3 * (pump_rate * hours)^2 - 2 * (pump_rate * hours)^3
  - ask: MAP(power fails, valve sticks | cooling lost)
    expect: {power fails: no, valve sticks: yes}
