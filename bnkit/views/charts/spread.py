"""The plot of an uncertain answer: its draws and its bounds, and for a decision how often each option wins."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter

from bnkit.analysis.uncertainty.result import Uncertainty
from bnkit.errors import InvalidQuery
from bnkit.numeric.array import Array
from bnkit.views.charts.plotting import legend_below, ticks, wrapped
from bnkit.views.colours import AMBER, BLUE, INK, PALE_BLUE, QUIET, SLATE
from bnkit.views.number_format import decimal_text

_BINS = 50
# So much of each tail may lie outside the plot, so that a few wild draws do not squash the rest.
_TAIL = 0.001
_MOST_OPTIONS = 12


def plot(result: Uncertainty, figure: Figure) -> None:
    """Draws the spread, under a bar for each option if there are any."""
    figure.set_size_inches(6.2, 2.8 if result.n else 1)
    top = axes = figure.add_axes((0, 0, 1, 1))
    _spread(axes, result)
    if result.chance_best:
        shown = sorted(result.chance_best.items(), key=lambda pair: -pair[1])[:_MOST_OPTIONS]
        top = figure.add_axes((0, 1.26, 1, 0.11 * len(shown)))
        _chances(top, dict(shown))
    top.set_title(wrapped(result.text, 66, 3), fontweight="bold", fontsize=11, pad=12)


def _chances(axes: Axes, chances: dict[str, float]) -> None:
    bars = axes.barh(range(len(chances)), list(chances.values()), 0.65, color=BLUE)
    axes.bar_label(bars, [f"{chance:.1%}" for chance in chances.values()], padding=4)
    axes.set_yticks(range(len(chances)), [wrapped(name, 24) for name in chances], color=INK)
    axes.invert_yaxis()
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel("how often each option is best")


def _spread(axes: Axes, result: Uncertainty) -> None:
    answers = np.zeros(0) if result.answers is None else result.answers[np.isfinite(result.answers)]
    bulk = np.quantile(answers, [_TAIL, 1 - _TAIL]).tolist() if answers.size else []
    bounds = [result.low, result.high] if result.low_at else []
    marked = [one for one in (result.value, *bulk, *bounds) if one is not None and abs(one) < 1e300]
    if not marked:
        raise InvalidQuery("these numbers are too large to plot", fix="Write them to a .csv file.")
    low, high = min(marked), max(marked)
    logarithmic = low > 0 and high > 100 * low
    threshold = None if result.threshold is None else result.threshold.value
    if threshold is not None and (threshold > 0 or not logarithmic):
        near = logarithmic or low - 4 * (high - low) <= threshold <= high + 4 * (high - low)
        low, high = (min(low, threshold), max(high, threshold)) if near else (low, high)
    if logarithmic:
        axes.set_xscale("log")
    pad = (high / low) ** 0.04 if logarithmic else (high - low) / 25 or abs(high) / 10 or 1
    axes.set_xlim((low / pad, high * pad) if logarithmic else (low - pad, high + pad))
    legend: dict[str, Artist] = {}
    if answers.size and result.quantiles:
        first, _, last = result.quantiles.values()
        label = f"90% of draws: {decimal_text(first)} to {decimal_text(last)}"
        legend[label] = axes.axvspan(first, min(last, axes.get_xlim()[1]), color=PALE_BLUE, lw=0)
        _histogram(axes, answers, result.n, bulk if bulk[0] < bulk[1] else axes.get_xlim(), logarithmic)
    else:
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
    legend[f"as written: {decimal_text(result.number)}"] = axes.axvline(
        min(result.value, 1e300), color=INK, lw=1.8
    )
    if threshold is not None:
        where = "" if low <= threshold <= high else ", off the plot"
        label = f"{'a tie' if result.options else 'threshold'}: {decimal_text(threshold)}{where}"
        legend[label] = axes.axvline(threshold, color=QUIET, lw=1.1, ls=(0, (4, 3)))
    if result.low_at and result.low is not None and result.high is not None:
        ends = [result.low, min(result.high, axes.get_xlim()[1])]
        level = [0.95 if result.n else 0.5] * 2
        (line,) = axes.plot(
            ends, level, "|-", color=AMBER, lw=2.5, ms=12, mew=2.5, transform=axes.get_xaxis_transform()
        )
        legend[f"within the ranges: {decimal_text(result.low)} to {decimal_text(result.high)}"] = line
    axes.xaxis.set_major_formatter(ticks(10))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel(
        wrapped(f"the lead of {next(iter(result.options))}", 70) if result.options else "the answer"
    )
    legend_below(axes, list(legend.values()), list(legend), 2)


def _histogram(
    axes: Axes, answers: Array, count: int, span: list[float] | tuple[float, float], log: bool
) -> None:
    bins = min(_BINS, math.ceil(2 * math.sqrt(count)))
    edges = (np.geomspace if log else np.linspace)(span[0], span[1], bins + 1)
    counts, _ = np.histogram(answers, edges)
    axes.stairs(counts / count, edges, fill=True, color=SLATE)
    axes.set_ylim(0, 1.15 * max(counts.max(), 1) / count)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_ylabel(f"share of {count:,} draws")
