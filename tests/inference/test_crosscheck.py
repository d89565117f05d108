"""The two engines must agree, unless pgmpy is shown to underflow."""

import pytest

import bnkit
from bnkit.engine import clusters, semiring


@pytest.fixture
def wrong_engine(monkeypatch):
    """bnkit's own steps square their results."""
    monkeypatch.setattr(clusters, "CELLS", 0)
    for one in (semiring.DOUBLES, semiring.SCALED):
        monkeypatch.setattr(
            one, "contract", lambda step, left, right: step.multiply(left, right) ** 2, raising=False
        )


def test_a_disagreement_fails_the_check(run, wrong_engine):
    done = run("check", "taxi", "--engine", "pgmpy")
    assert done.status == 1
    assert "the engines disagree" in done.err and "skipped" not in done.out


def test_a_disagreement_is_no_answer(wrong_engine):
    with pytest.raises(bnkit.Error, match="disagree"):
        bnkit.query(bnkit.load("taxi"), "P(Green | says green)", engine="pgmpy")


def test_underflow_in_pgmpy_is_skipped(run, write):
    file = write("""
        variables:
          biased: {table: 1/2}
          rare(i in 1..4): {table: 1e-100 if biased else 2e-100}
        queries:
          - {ask: "P(biased | rare(1..4))", expect: 1/17}
    """)
    done = run("check", file, "--engine", "pgmpy")
    assert done.status == 0 and "underflows" in done.out
