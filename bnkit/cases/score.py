"""`score`: posteriors for every row of a table or a file."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from bnkit import limits
from bnkit.cases.frames import headings_of, library_of
from bnkit.cases.reading import open_cases
from bnkit.cases.scoring import Request, Scorer, Tally, scorer_for
from bnkit.cases.writing import is_csv
from bnkit.errors import listing
from bnkit.formats.disk import PathLike, refuse_overwriting
from bnkit.language.questions import Evidence
from bnkit.model.display import Displayed
from bnkit.model.network import Network


@dataclass(frozen=True, repr=False)
class Scored(Displayed):
    """How a run of `score` went.

    `matched` maps each column that was evidence to its variable, and `withheld` lists the targets' columns.
    `failures` has the first few cases that failed, counted from 1, with their reasons.
    """

    cases: int
    failed: int
    failures: tuple[tuple[int, str], ...]
    matched: Mapping[str, str]
    withheld: tuple[str, ...]
    unmatched: tuple[str, ...]
    added: tuple[str, ...]
    notes: tuple[str, ...] = ()


def score(
    network: Network,
    cases: Any,
    targets: str | Sequence[str] = (),
    evidence: Evidence = None,
    *,
    missing: object = (),
    exact: bool = False,
    prefix: str = "",
    report: Callable[[Scored], object] | None = None,
) -> Any:
    """The table with more columns: `P(VAR=state)` for each target, `log_evidence` and `error`.

    A pandas, Polars, Arrow or Dask table gives one of its own kind, and a file's name an Arrow table. `evidence`
    holds for every row, and `missing` lists what marks an unobserved cell besides being empty. `report` is called
    with a summary; without it, failed rows and columns that may be misspelt are a warning.
    """
    request, notes = Request(targets, evidence, missing, bool(exact), prefix), []
    if isinstance(cases, str | os.PathLike):
        source = open_cases(cases, network)
        scorer = scorer_for(network, request, source.schema.names, source.name, from_text=source.is_text)
        cases, notes = pa.Table.from_batches(batch for batch, _ in source.batches()), source.notes
    else:
        scorer = scorer_for(network, request, headings_of(cases))
    if library_of(cases) == "dask":
        from bnkit.cases.cluster import score_partitions

        result, tally = score_partitions(scorer, cases), Tally()
    else:
        result, tally = scorer.scored(cases, limits.current().progress)
    summary = summary_of(scorer, tally, notes)
    if report:
        report(summary)
    elif doubts := _doubts(summary, len(network.index) - len({*scorer.readers, *scorer.targets})):
        warnings.warn(doubts, stacklevel=2)
    return result


def _doubts(summary: Scored, without_column: int) -> str:
    doubts = []
    if summary.unmatched and without_column:
        used = listing(summary.matched) or "none"
        doubts.append(
            f"columns used as evidence: {used}; not matched to a variable: {listing(summary.unmatched)}"
        )
    if summary.failed:
        doubts.append(
            f"{summary.failed:,} of {summary.cases:,} cases failed; the column {summary.added[-1]} says why"
        )
    return "; ".join(doubts)


def score_file(
    network: Network,
    cases: PathLike,
    out: PathLike,
    targets: str | Sequence[str] = (),
    evidence: Evidence = None,
    *,
    missing: object = (),
    exact: bool = False,
    prefix: str = "",
    scheduler: str | None = None,
) -> Scored:
    """As `score`, from a file to a file, in flat memory. With the address of a Dask `scheduler`, from a Parquet
    folder to a new one."""
    refuse_overwriting(out, cases, network.scenario.file)
    request = Request(targets, evidence, missing, bool(exact), prefix)
    if scheduler is not None:
        from bnkit.cases.cluster import score_folder

        return summary_of(*score_folder(network, request, os.fspath(cases), os.fspath(out), scheduler))
    to_text, source = is_csv(out), open_cases(cases, network)
    scorer = scorer_for(
        network, request, source.schema.names, source.name, from_text=source.is_text, to_text=to_text
    )
    return summary_of(scorer, scorer.streamed(source, out), source.notes)


def summary_of(scorer: Scorer, tally: Tally, notes: Sequence[str] = ()) -> Scored:
    matched, index = scorer.matching.matched, scorer.network.index
    used = {heading: name for heading, name in matched.items() if index[name] in scorer.readers}
    withheld = tuple(heading for heading in matched if heading not in used)
    return Scored(*tally, used, withheld, scorer.matching.unmatched, tuple(scorer.added), tuple(notes))
