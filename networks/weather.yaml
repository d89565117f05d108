title: A year of weather
description: >-
  A hidden Markov model. The weather tends to stay as it is, and all that is seen each day
  is whether a colleague carries an umbrella.

parameters:
  days: 365

variables:
  weather(1):
    table: {sun: 0.7, rain: rest}
  weather(t in 2..days):
    given: [weather(t-1)]
    table:
      sun: {sun: 0.8, rain: 0.2}
      rain: {sun: 0.4, rain: 0.6}
  umbrella(t in 1..days):
    table: 0.9 if weather(t) = rain else 0.1

queries:
  - ask: P(weather(3) = rain | umbrella(1..3) = [yes, no, yes])
    expect: 4509/6073
    note: Filtering asks about today.
  - ask: P(weather(2) = rain | umbrella(1..3) = [yes, no, yes])
    expect: 1276/6073
    note: Smoothing asks about the past.
  - ask: MAP(weather(1..3) | umbrella(1..3) = [yes, no, yes])
    expect: {"rain, sun, rain": 2187/6073}
    note: The most probable path.
  - ask: P(weather(days) = rain | umbrella(1..days) = yes)
    expect: 0.922353
  - ask: MAP(weather(1..days) | umbrella(1..200) = no, umbrella(201..days) = yes)
    expect: {weather(200): sun, weather(201): rain}
