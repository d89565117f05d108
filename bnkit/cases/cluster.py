"""Scoring on Dask. Each worker runs the code that one machine would, on its own part of the cases."""

from __future__ import annotations

import os
import shutil
from concurrent.futures import CancelledError
from functools import partial, reduce
from pathlib import Path
from typing import Any

from bnkit import limits
from bnkit.cases.reading import Parts, open_parquet, parquet_parts
from bnkit.cases.scoring import Request, Scorer, Tally, scorer_for
from bnkit.errors import InvalidQuery, Location
from bnkit.model.network import Network

_CONNECT_SECONDS = 10


def score_partitions(scorer: Scorer, frame: Any) -> Any:
    """A Dask DataFrame; nothing is computed yet."""
    from dask.delayed import delayed

    # As one item of the graph, the network goes to each worker once, and Dask need not look inside it.
    job = delayed(
        partial(_scored_partition, scorer, _limits()), name=f"scorer-{os.urandom(8).hex()}", traverse=False
    )
    return frame.map_partitions(_apply, job, meta=scorer.scored(frame._meta)[0])


def _limits() -> dict[str, Any]:
    return {"memory": limits.current().memory, "work": limits.current().work}


def _apply(part: Any, job: Any) -> Any:
    return job(part)


def _scored_partition(scorer: Scorer, allowed: dict[str, Any], frame: Any) -> Any:
    with limits.limited(**allowed):
        return scorer.scored(frame)[0]


def _scored_file(scorer: Scorer, allowed: dict[str, Any], job: tuple[Parts, Path]) -> Tally:
    parts, out = job
    with limits.limited(**allowed):
        return scorer.streamed(open_parquet(parts.files[0].path, parts), out)


def score_folder(
    network: Network, request: Request, cases: str, out: str, address: str
) -> tuple[Scorer, Tally]:
    """One task for each file. The new folder has a hidden name until they have all ended well."""
    if not Path(cases).is_dir():
        raise InvalidQuery("is not a folder", Location(cases), "--scheduler needs a folder of Parquet files.")
    if os.path.lexists(out) or Path(out).suffix.lower() in (".csv", ".tsv"):
        fix = "With --scheduler, the output is a new folder of Parquet files."
        raise InvalidQuery("already exists" if os.path.lexists(out) else "cannot be CSV", Location(out), fix)
    schema, files = parquet_parts(cases)
    scorer = scorer_for(network, request, schema.names, cases)
    scratch, digits = Path(out).absolute().with_name(f".{os.urandom(6).hex()}"), len(str(len(files)))
    jobs = [
        (Parts(schema, [file]), scratch / f"part-{at:0{digits}}.parquet") for at, file in enumerate(files)
    ]
    try:
        scratch.mkdir()
        tallies = _run(address, partial(_scored_file, scorer, _limits()), jobs)
        if not all(path.exists() for _, path in jobs):
            raise InvalidQuery("the workers do not share this folder", Location(out))
        scratch.rename(out)
    except OSError as error:
        raise InvalidQuery(f"cannot be written: {error.strerror or error}", Location(out)) from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return scorer, reduce(Tally.then, tallies)


def _run(address: str, work: partial[Tally], jobs: list[tuple[Parts, Path]]) -> list[Tally]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InvalidQuery(
            "--scheduler needs Dask", fix="Install it with: pip install 'bnkit[dask]'"
        ) from None
    try:
        client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        fix = "Give the address that 'dask scheduler' prints, such as tcp://127.0.0.1:8786."
        raise InvalidQuery(f"no Dask scheduler answers at {address}: {error}", fix=fix) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=3 * _CONNECT_SECONDS)
            shared = client.scatter(work, hash=False)
            futures = [client.submit(_apply, job, shared, pure=False) for job in jobs]
            tallies = []
            for future in futures:
                tallies.append(future.result())
                if progress := limits.current().progress:
                    progress(len(tallies) / len(jobs))
            return tallies
        except (TimeoutError, ConnectionError, KilledWorker, CancelledError, ImportError) as error:
            fix = "It needs workers that have bnkit installed and see the same files."
            raise InvalidQuery(f"the cluster at {address} failed: {error}", fix=fix) from None
