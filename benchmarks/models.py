"""Scenarios that are driven by data: whole commands, and how building grows. Run: python -m benchmarks.models"""

from __future__ import annotations

import csv
import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import bnkit
from benchmarks.common import BNKIT, best_time, duration, print_table, process
from bnkit.compile.build import build

MISSING_PERSON = ("--set", "pedigree=kinship/missing.csv", "--set", "profile=kinship/missing-profiles.csv")
# For each file whose rows are copied, the columns that name what is copied.
COPIED = {
    "kinship": {"trio-profiles.csv": ["locus"]},
    "plant": {
        "parts.csv": ["part", "train", "cause"],
        "trains.csv": ["train", "system"],
        "systems.csv": ["system"],
        "causes.csv": ["cause"],
    },
}


def read(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write(path: Path, rows: list[dict[str, str]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def enlarged(name: str, times: int, folder: Path) -> Path:
    """A copy of the bundled scenario with so many times its loci or parts. Only its data differs."""
    scenario = folder / f"{name} {times}" / "model.yaml"
    scenario.parent.mkdir()
    bnkit.new(scenario, name)
    data = scenario.parent / name
    for file, columns in COPIED[name].items():
        rows = [
            row | {column: f"{row[column]} {copy}" for column in columns if row[column]}
            for copy in range(times)
            for row in read(data / file)
        ]
        write(data / file, rows)
    if name == "kinship":
        rows = [
            {"allele": row.pop("allele")}
            | {f"{locus} {copy}": row[locus] for copy in range(times) for locus in row}
            for row in read(data / "frequencies.csv")
        ]
        write(data / "frequencies.csv", rows)
    return scenario


def peak_bytes(path: Path) -> int:
    """Of building alone, since reading a file reserves room for the largest one allowed."""
    scenario = bnkit.load(path).scenario
    tracemalloc.start()
    build(scenario)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def commands() -> Iterator[tuple[str, ...]]:
    taxi = process(BNKIT, "query", "taxi", repeats=5).seconds
    yield "`bnkit query taxi`", duration(taxi), ""
    for name, options, remark in (
        ("kinship", (), ""),
        ("kinship", MISSING_PERSON, ", a missing person"),
        ("plant", (), ""),
    ):
        seconds = process(BNKIT, "query", name, *options, repeats=5).seconds
        yield f"`bnkit query {name}`{remark}", duration(seconds), f"{seconds / taxi:.1f}×"


def growth(folder: Path) -> Iterator[tuple[str, ...]]:
    for name in COPIED:
        small, large = (enlarged(name, times, folder) for times in (1, 10))
        before, after = (best_time(partial(bnkit.load, path), 5) for path in (small, large))
        memory = peak_bytes(large) / peak_bytes(small)
        yield name, duration(before), duration(after), f"{after / before:.1f}×", f"{memory:.1f}×"


if __name__ == "__main__":
    print_table(("command", "time", "against taxi"), commands())
    with tempfile.TemporaryDirectory() as scratch:
        header = ("building", "as bundled", "ten times the data", "time", "memory")
        print_table(header, growth(Path(scratch)))
