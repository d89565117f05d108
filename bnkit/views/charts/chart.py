"""`chart`: the picture that goes with an explanation, a sensitivity analysis or a sweep."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from bnkit.analysis.explain import Explanation
from bnkit.analysis.sensitivity import Sensitivity
from bnkit.analysis.sweep import Sweep
from bnkit.analysis.uncertainty.result import Uncertainty
from bnkit.data.measures import Evaluation
from bnkit.errors import InvalidQuery
from bnkit.inference.marginals import Marginals
from bnkit.views.picture import Picture

FORMATS = ("svg", "png", "pdf")


@dataclass(frozen=True, repr=False)
class Chart(Picture):
    """A picture of a result, which shows itself in a notebook. `save` writes it as SVG, PNG or PDF."""

    noun = "chart"
    formats = FORMATS

    paint: Callable[[str], bytes]

    def _content(self, format: str) -> bytes:
        return self.paint(format)

    def __repr__(self) -> str:
        return 'A chart. To see it: .save("chart.svg"), or .png or .pdf'


def chart(
    result: Explanation | Sensitivity | Sweep | Uncertainty | Marginals | Evaluation, *, top: int = 12
) -> Chart:
    """A tree of natural frequencies, a tornado chart of the `top` inputs, or a plot of a sweep, a spread or a run.

    For an evaluation it is the calibration plot.

    >>> working = bnkit.explain(bnkit.load("taxi"), "P(Green | witness says green)")
    >>> bnkit.chart(working).save("tree.svg")
    """
    if isinstance(result, Explanation):
        from bnkit.views.charts.tree import tree_of

        return Chart(tree_of(result))
    if not isinstance(result, Sensitivity | Sweep | Uncertainty | Marginals | Evaluation):
        raise InvalidQuery(
            "only the results of explain, sensitivity, sweep, uncertainty, marginals and evaluate have a chart"
        )
    _import_matplotlib()
    from bnkit.views.charts import calibration, plotting, run_plot, spread, sweep_plot, tornado

    if isinstance(result, Evaluation):
        return Chart(partial(plotting.rendered, partial(calibration.plot, result)))
    if isinstance(result, Marginals):
        return Chart(partial(plotting.rendered, partial(run_plot.plot, result, run_plot.runs_in(result))))
    if isinstance(result, Uncertainty):
        return Chart(partial(plotting.rendered, partial(spread.plot, result)))
    if isinstance(result, Sweep):
        return Chart(partial(plotting.rendered, partial(sweep_plot.plot, result)))
    return Chart(partial(plotting.rendered, partial(tornado.plot, result, tornado.bars_of(result, top))))


def _import_matplotlib() -> None:
    """Matplotlib cannot be imported if MPLBACKEND names a backend that is not installed.

    That happens when Jupyter starts a bnkit from another environment. Charts need no backend, so the variable is
    hidden during the import. It is applied afterwards if it can be, for the sake of the caller's own plots.
    """
    if "matplotlib" in sys.modules or not os.environ.get("MPLBACKEND"):
        return
    backend = os.environ.pop("MPLBACKEND")
    try:
        import matplotlib
    finally:
        os.environ["MPLBACKEND"] = backend
    with suppress(ValueError):
        matplotlib.rcParams["backend"] = backend
