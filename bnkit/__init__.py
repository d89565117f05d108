"""Discrete Bayesian networks: a readable model, an exact answer, the working and a picture.

>>> import bnkit
>>> bnkit.query(bnkit.load("monty-hall"), "P(Door3 | host opens 2)").exact
Fraction(2, 3)
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bnkit.errors import Error, ImpossibleEvidence, InvalidNetwork, InvalidQuery, TooLarge
from bnkit.limits import limited
from bnkit.version import __version__

if TYPE_CHECKING:
    from bnkit.analysis.decide import decide
    from bnkit.analysis.explain import explain
    from bnkit.analysis.sensitivity import sensitivity
    from bnkit.analysis.suggest import suggest
    from bnkit.analysis.sweep import sweep
    from bnkit.cases.learn import learn
    from bnkit.cases.sample import sample
    from bnkit.cases.score import score
    from bnkit.formats.files import examples, load, new, save
    from bnkit.formats.networkx_graph import to_networkx
    from bnkit.formats.pgmpy_model import from_pgmpy, to_pgmpy
    from bnkit.inference.approximate import approximate
    from bnkit.inference.check import check
    from bnkit.inference.info import info
    from bnkit.inference.marginals import Marginals, marginals
    from bnkit.inference.posterior import posterior
    from bnkit.inference.query import query
    from bnkit.inference.results import Answer, Choice, Distribution, Independence, Ranking
    from bnkit.model.network import Network
    from bnkit.views.charts.chart import chart
    from bnkit.views.draw import draw
    from bnkit.views.explore import explore
    from bnkit.views.report import report

# Each name is imported when first used, so that a command pays only for what it runs.
_HOMES = {
    "Answer": "inference.results",
    "Choice": "inference.results",
    "Distribution": "inference.results",
    "Independence": "inference.results",
    "Marginals": "inference.marginals",
    "Network": "model.network",
    "Ranking": "inference.results",
    "approximate": "inference.approximate",
    "check": "inference.check",
    "from_pgmpy": "formats.pgmpy_model",
    "load": "formats.files",
    "marginals": "inference.marginals",
    "posterior": "inference.posterior",
    "query": "inference.query",
    "to_networkx": "formats.networkx_graph",
    "to_pgmpy": "formats.pgmpy_model",
    "save": "formats.files",
    "examples": "formats.files",
    "new": "formats.files",
    "info": "inference.info",
    "chart": "views.charts.chart",
    "draw": "views.draw",
    "report": "views.report",
    "explore": "views.explore",
    "explain": "analysis.explain",
    "sensitivity": "analysis.sensitivity",
    "sweep": "analysis.sweep",
    "suggest": "analysis.suggest",
    "decide": "analysis.decide",
    "score": "cases.score",
    "sample": "cases.sample",
    "learn": "cases.learn",
}

__all__ = [
    "Answer",
    "Choice",
    "Distribution",
    "Error",
    "ImpossibleEvidence",
    "Independence",
    "InvalidNetwork",
    "InvalidQuery",
    "Marginals",
    "Network",
    "Ranking",
    "TooLarge",
    "__version__",
    "approximate",
    "chart",
    "check",
    "decide",
    "draw",
    "examples",
    "explain",
    "explore",
    "from_pgmpy",
    "info",
    "learn",
    "limited",
    "load",
    "marginals",
    "new",
    "posterior",
    "query",
    "report",
    "sample",
    "save",
    "score",
    "sensitivity",
    "suggest",
    "sweep",
    "to_networkx",
    "to_pgmpy",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'bnkit' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"bnkit.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
