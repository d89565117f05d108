"""Cases that other engines get silently wrong: impossible or unlikely evidence, long chains, huge tables."""

import json
import math
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction as F
from random import Random

import pytest

import bnkit

PLANT = """
    variables:
      power: {table: 9/10}
      hot: {table: 4/5 if power else 0}
      cracked: {table: 3/10 if hot else 1/10}
      rain: {table: 1/4}
      dark: {value: not power}
"""
ENGINES = ["bnkit", "pgmpy"]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("target", "evidence", "clash"),
    [
        ("power", "hot, rain, dark", ("hot = yes", "dark = yes")),
        ("cracked", "not power, hot", ("power = no", "hot = yes")),
        ("rain", "not power, cracked, hot", ("power = no", "hot = yes")),
        ("hot", "hot, not power", ("hot = yes", "power = no")),
        ("rain", "hot, not hot", ("hot = yes", "hot = no")),
        ("rain", "hot + power > 2", ("hot + power > 2",)),
    ],
)
def test_impossible_evidence_is_found_wherever_it_lies(run, write, engine, target, evidence, clash):
    path = write(PLANT)
    with pytest.raises(bnkit.ImpossibleEvidence) as caught:
        bnkit.posterior(bnkit.load(path), target, evidence, engine=engine)
    assert caught.value.findings == clash
    result = run("query", path, f"P({target} | {evidence})", "--engine", engine)
    assert (result.status, result.out) == (3, "")


def test_an_observed_target_is_certain(load):
    assert dict(bnkit.posterior(load(PLANT), "hot", {"hot": "yes"})) == {"yes": 1, "no": 0}
    assert bnkit.query(load(PLANT), "P(hot, not power)").exact == 0


@pytest.mark.parametrize(
    "evidence", [{"hot": "yse"}, {"hto": "yes"}, {"hot": 2}, {"hot": 0.5}, {"hot": ["yes"]}, 5]
)
def test_a_wrong_name_is_never_guessed_at(load, evidence):
    with pytest.raises(bnkit.InvalidQuery):
        bnkit.posterior(load(PLANT), "cracked", evidence)


def test_weights_are_not_the_new_marginal_and_leave_no_trace(load):
    network = load(PLANT)
    assert bnkit.query(network, "P(hot | likelihood(hot, yes = .2, no = .8))").exact == F(9, 23)
    assert bnkit.query(network, "P(cracked | likelihood(hot, no = 4, yes = 1))").exact == F(41, 230)
    assert bnkit.query(network, "P(cracked)").exact == F(61, 250)


def test_the_best_assignment_is_not_each_variables_best_state(load):
    network = load("""
        variables:
          route: {table: {rail: .4, road: .6}}
          arrival: {states: [early, on time, late], given: [route], table: {rail: [.9, .05, .05], road: [.1, .5, .4]}}
    """)
    best = [bnkit.query(network, question).rows[0] for question in ("MPE()", "MAP(route)", "MAP(arrival)")]
    assert [(row.states, row.number.exact) for row in best] == [
        (("rail", "early"), F(9, 25)),
        (("road",), F(3, 5)),
        (("early",), F(21, 50)),
    ]


def test_unlikely_evidence_is_not_impossible(run, write):
    path = write("""
        variables:
          fault: {table: 0.3}
          a: {table: 2e-120 if fault else 1e-120}
          b: {table: 3e-120 if fault else 1e-120}
          c: {table: 1e-120 if fault else 2e-120}
    """)
    network = bnkit.load(path)
    assert bnkit.posterior(network, "fault", dict.fromkeys("abc", "yes"))["yes"] == pytest.approx(
        9 / 16, rel=1e-14
    )
    tiny = run("query", path, "P(a, b, c)", "--json").json["results"][0]
    assert tiny["log_value"] == pytest.approx(math.log(3.2) - 360 * math.log(10))
    assert run("query", path, "P(a, b, c)").out.endswith(" 3.2e-360\n")
    assert run("query", path, "P(not a)").out.endswith(" 1 - 1.3e-120\n")
    refused = run("query", path, "P(fault | a, b, c)", "--engine", "pgmpy")
    assert (refused.status, refused.out) == (4, "")
    assert "underflows" in refused.err


@pytest.mark.parametrize("power", [120, 200, 400])
@pytest.mark.parametrize("seen", ["on", "a", "a, b"])
def test_a_state_that_underflows_is_told_from_one_that_is_impossible(load, power, seen):
    network = load(f"""
        variables:
          x: {{states: [never, rare, common], table: [1/3, 1/3, 1/3]}}
          on: {{table: 0 if x = never else 1/2}}
          a: {{table: 0 if x = never else 1e-{power} if x = rare else 1/2}}
          b: {{table: 1e-{power} if x = rare and a else 1/2}}
          noise(i in 1..3): {{table: 1e-{power} if x = never else 1/2}}
    """)
    given = f"{seen}, noise(1..3) = yes"
    odds = {"on": 1, "a": 2 * F(10) ** -power, "a, b": 4 * F(10) ** (-2 * power)}[seen]
    never, rare = (bnkit.query(network, f"P({state} | {given})", exact=False) for state in ("never", "rare"))
    share = F(odds) / (1 + odds)
    assert (never.value, never.log_value) == (0, -math.inf)
    assert rare.log_value == pytest.approx(math.log(share.numerator) - math.log(share.denominator))


@pytest.mark.parametrize(
    ("a", "b", "yes", "no"),
    [(0.5001, 0.5, 2000, 0), (0.5001, 0.5, 1070, 0), (0.9, 0.1, 1000, 1000), (0.51, 0.5, 70, 0)],
)
def test_thousands_of_findings(load, a, b, yes, no):
    network = load(f"variables:\n  h: {{table: 0.3}}\n  c(i in 1..{yes + no}): {{table: {a} if h else {b}}}")
    evidence = {f"c({i})": "yes" if i <= yes else "no" for i in range(1, yes + no + 1)}
    logs = [math.log(prior) + yes * math.log(p) + no * math.log(1 - p) for prior, p in ((0.3, a), (0.7, b))]
    chance = 1 / (1 + math.exp(logs[1] - logs[0]))
    everything = bnkit.marginals(network, evidence)
    assert bnkit.posterior(network, "h", evidence)["yes"] == pytest.approx(chance, rel=1e-10)
    assert everything["h"]["yes"] == pytest.approx(chance, rel=1e-10)
    assert everything.log_evidence == pytest.approx(logs[0] - math.log(chance), rel=1e-12)


def test_a_long_hidden_markov_model(load):
    network = load("""
        variables:
          h(0): {table: .5}
          h(t in 1..1999): {table: .9 if h(t-1) else .2}
          o(t in 0..1999): {table: .8 if h(t) else .3}
    """)
    belief, log_evidence = 0.5, 0.0
    for t in range(2000):
        belief = 0.9 * belief + 0.2 * (1 - belief) if t else belief
        on, off = (0.2 * belief, 0.7 * (1 - belief)) if t % 2 else (0.8 * belief, 0.3 * (1 - belief))
        belief, log_evidence = on / (on + off), log_evidence + math.log(on + off)
    everything = bnkit.marginals(network, {f"o({t})": "no" if t % 2 else "yes" for t in range(2000)})
    assert (everything["h(1999)"]["yes"], everything.log_evidence) == pytest.approx(
        (belief, log_evidence), rel=1e-12
    )


def test_a_long_chain(load):
    network = load("variables:\n  x(0): {table: .2}\n  x(i in 1..4999): {table: .9999 if x(i-1) else .0002}")
    assert float(bnkit.query(network, "P(x(4999) | x(0))")) == pytest.approx(
        2 / 3 + 0.9997**4999 / 3, rel=1e-11
    )
    everything = bnkit.marginals(network)
    assert everything["x(40)"]["yes"] == pytest.approx(2 / 3 - 7 / 15 * 0.9997**40, rel=1e-12)


def grid(side):
    return f"""
        variables:
          x(1, 1): {{table: 0.3}}
          x(1, j in 2..{side}): {{table: '0.2 + 0.5 * x(1, j-1)'}}
          x(i in 2..{side}, 1): {{table: '0.2 + 0.5 * x(i-1, 1)'}}
          x(i in 2..{side}, j in 2..{side}): {{table: '0.1 + 0.3 * x(i-1, j) + 0.5 * x(i, j-1)'}}
    """


def corner_of_grid(side):
    """Each cell is linear in its parents, so its mean follows from theirs."""
    mean = {}
    for i in range(side):
        for j in range(side):
            edge = 0.2 + 0.5 * mean.get((i - 1, j), mean.get((i, j - 1), 0.2))
            mean[i, j] = 0.1 + 0.3 * mean[i - 1, j] + 0.5 * mean[i, j - 1] if i and j else edge
    return mean[side - 1, side - 1]


@pytest.mark.parametrize("engine", ENGINES)
def test_a_question_too_large_says_what_it_would_need(run, write, engine):
    result = run("query", write(grid(30)), "P(x(30, 30))", "--engine", engine)
    assert (result.status, result.out) == (4, "")
    assert "multiplications" in result.err
    assert "--approximate" in result.err


def test_too_little_memory_still_gives_the_answer(run, write):
    path = write(grid(12))
    for limit in ("1GB", "25kB"):
        answer = run("query", path, "P(x(12, 12))", "--max-memory", limit, "--json").json["results"][0]
        assert answer["value"] == pytest.approx(corner_of_grid(12), rel=1e-12)
    with bnkit.limited(memory="60kB"):
        corner = bnkit.marginals(bnkit.load(path))["x(12,12)"]["yes"]
    assert corner == pytest.approx(corner_of_grid(12), rel=1e-12)
    assert run("marginals", path, "--max-memory", "500").status == 4
    assert run("query", path, "P(x(12, 12))", "--max-work", "1000").status == 4


def test_info_predicts_the_peak_of_memory(load):
    # A second question would get an order that has been searched for longer.
    predicted = bnkit.info(load(grid(16)), {"x(16,16)": "yes"}).peak_memory
    network = load(grid(16))
    tracemalloc.start()
    bnkit.marginals(network, {"x(16,16)": "yes"})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak / 2 < predicted < peak * 2


def test_answers_do_not_depend_on_threads_or_on_what_was_asked_before(load):
    shared, random = load(grid(5)), Random(0)
    names = list(shared.index)
    questions = [
        (names[random.randrange(3)], {names[-random.randrange(1, 3)]: random.choice(["yes", "no"])})
        for _ in range(60)
    ]
    questions += [
        (random.choice(names[:9]), dict.fromkeys(random.sample(names[9:], 3), "yes")) for _ in range(100)
    ]
    exact = load(grid(5))
    expected = [bnkit.posterior(exact, *question, exact=True)["yes"] for question in questions]

    def ask(question):
        return bnkit.posterior(shared, *question)["yes"], bnkit.marginals(shared, question[1])[question[0]][
            "yes"
        ]

    with ThreadPoolExecutor(4) as pool:
        for found in zip(*pool.map(ask, questions), strict=True):
            assert list(found) == pytest.approx(expected, rel=1e-12)


def test_answers_do_not_depend_on_the_hash_seed_or_the_number_of_cores(write):
    command = [sys.executable, "-m", "bnkit", "marginals", write(grid(16)), "--given", "x(16, 16)", "--json"]
    answers = []
    for count in "12":
        printed = subprocess.check_output(
            command, env=os.environ | {"PYTHONHASHSEED": count, "OPENBLAS_NUM_THREADS": count}
        )
        answers.append([states["yes"] for states in json.loads(printed)["marginals"].values()])
    assert answers[0] == pytest.approx(answers[1], rel=1e-12)
