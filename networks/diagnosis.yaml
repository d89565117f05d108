title: Test, then treat
description: >-
  Pneumonia or flu may each bring a fever and a cough. Having seen the symptoms, a doctor may
  order a blood test or an X-ray, and then decides on antibiotics, which help only pneumonia.
  The numbers are made up for the example, and are no guide to treating anyone.

parameters:
  blood_cost: 1
  xray_cost: 3
  drug_cost: 12
  untreated_loss: 100

variables:
  pneumonia: {table: 0.02}
  flu: {table: 0.1}
  fever:
    noisy_or: {pneumonia: 0.8, flu: 0.7, leak: 0.02}
  cough:
    noisy_or: {pneumonia: 0.9, flu: 0.5, leak: 0.1}
  raised count:
    description: What a blood test would find.
    noisy_or: {pneumonia: 0.8, flu: 0.3, leak: 0.05}
  shadow:
    description: What an X-ray would find.
    noisy_or: {pneumonia: 0.9, leak: 0.03}
  result:
    states: [positive, negative, untested]
    given: [test, raised count, shadow]
    table:
      none, any, any: {untested: 1}
      blood, yes, any: {positive: 1}
      xray, any, yes: {positive: 1}
      otherwise: {negative: 1}

decisions:
  test: {options: [none, blood, xray], knows: [fever, cough]}
  treatment: {options: [antibiotics, wait], knows: [result]}

utilities:
  testing:
    given: [test]
    table: {none: 0, blood: -blood_cost, xray: -xray_cost}
  health:
    given: [treatment, pneumonia]
    table:
      antibiotics, any: -drug_cost
      wait, yes: -untreated_loss
      wait, no: 0

queries:
  - ask: best(test | fever, cough)
    expect: {none: -12, blood: -11.493351, xray: -8.872104}
  - ask: P(pneumonia | fever, cough)
    expect: 0.273201
  - ask: P(pneumonia | fever, cough, flu)
    expect: 0.045110
    note: Flu explains the symptoms away.
  - ask: best(test | not fever, not cough)
    expect: none
  - ask: best(treatment | fever, cough, test = xray, result = positive)
    expect: antibiotics
  - ask: best(treatment | fever, cough, test = xray, result = negative)
    expect: wait
