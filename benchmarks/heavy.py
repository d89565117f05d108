"""The costliest inference: the largest standard networks, exact fractions, and too little memory."""

from __future__ import annotations

import json
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import bnkit
from benchmarks import networks
from benchmarks.common import BNKIT, duration, print_table, process
from benchmarks.inference import named, questions_for
from bnkit.limits import size_text

SEED = 2
QUESTIONS = 5


def commands(folder: Path) -> Iterator[list[str]]:
    for name in (*networks.HEAVY, "alarm", "insurance", "hepar2"):
        net, runs = networks.network(name), []
        for target, evidence in named(net, questions_for(net, "five", SEED))[:QUESTIONS]:
            (folder / "seen.json").write_text(json.dumps(evidence))
            shared = [networks.standard_path(name), "--evidence", folder / "seen.json", "--json"]
            if name in networks.HEAVY:
                runs.append(process(BNKIT, "marginals", *shared, repeats=1))
                found = list(json.loads(runs[-1].output)["marginals"][target].values())
            else:
                runs.append(process(BNKIT, "query", *shared, f'dist("{target}")', "--exact", repeats=1))
                found = [row["value"] for row in json.loads(runs[-1].output)["results"][0]["rows"]]
            assert np.allclose(found, bnkit.posterior(net, target, evidence).probabilities, rtol=0, atol=1e-9)
        title = f"marginals {name}" if name in networks.HEAVY else f"query {name} --exact"
        yield [title, duration(max(runs).seconds), f"{max(run.megabytes for run in runs):.0f} MB"]


def traced(work: Callable[[], object]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def predictions() -> Iterator[list[str]]:
    for name in ("barley", "mildew", "munin1", "link", "grid-18"):
        net = networks.network(name)
        _, evidence = named(net, questions_for(net, "five", SEED))[0]
        predicted, peak = (
            bnkit.info(networks.network(name), evidence).peak_memory,
            traced(partial(bnkit.marginals, net, evidence)),
        )
        yield [name, size_text(predicted), size_text(peak), f"{predicted / peak:.2f}"]


def squeezed() -> Iterator[list[str]]:
    """With all the memory that a question wants, and then with a tenth. Each time the network is new."""

    def corner(name: str) -> Callable[[], Any]:
        net = networks.network(name)
        return lambda: bnkit.posterior(net, net.variables[-1].name).probabilities

    def everything(name: str) -> Callable[[], Any]:
        net = networks.network(name)
        _, evidence = named(net, questions_for(net, "five", SEED))[0]
        return lambda: np.concatenate([one.probabilities for one in bnkit.marginals(net, evidence).values()])

    jobs = [
        (corner, "grid-18"),
        (corner, "grid-20"),
        (corner, "grid-22"),
        (corner, "banded-150x15"),
        (everything, "grid-20"),
        (everything, "link"),
    ]
    for job, name in jobs:
        wanted, times, answers = traced(job(name)), [], []
        for memory in (None, wanted // 10):
            ask = job(name)
            with bnkit.limited(memory=memory):
                start = time.perf_counter()
                answers.append(ask())
                times.append(time.perf_counter() - start)
        assert np.allclose(*answers, rtol=1e-10, atol=0)
        roomy, tight = times
        yield [
            f"{job.__name__} of {name}",
            size_text(wanted),
            duration(roomy),
            duration(tight),
            f"{tight / roomy:.0f}×",
        ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_table([f"worst of {QUESTIONS} questions", "time", "memory"], commands(Path(scratch)))
    print_table(["marginals of", "info's peak", "traced peak", "ratio"], predictions())
    print_table(["question", "memory", "time", "with a tenth", "ratio"], squeezed())
