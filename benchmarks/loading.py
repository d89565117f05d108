"""Loading files, against pyAgrum's readers, and building from arrays, against pgmpy.

Run: python -m benchmarks.loading
"""

from __future__ import annotations

import gzip
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyagrum
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

import bnkit
from benchmarks.common import best_time, duration, geometric_mean, print_table
from benchmarks.networks import standard_path
from bnkit.formats.files import write_network

LARGE = ("andes", "pigs", "link", "water", "pathfinder", "barley", "mildew", "diabetes", "munin")
CONVERTED = ("andes", "pigs", "water", "barley", "munin")
ENDINGS = ("bifxml", "net", "xdsl", "uai")


def write_uai(network: bnkit.Network, path: Path) -> None:
    """bnkit only reads UAI."""
    lines: list[object] = ["BAYES", len(network.variables), *network.cardinalities, len(network.variables)]
    lines += [" ".join(map(str, (len(scope), *scope))) for scope in network.scopes]
    for table in network.tables:
        lines += [table.floats.size, " ".join(f"{cell:.12f}" for cell in table.floats.ravel().tolist())]
    path.write_text("\n".join(map(str, lines)) + "\n")


def require_agreement(path: Path, original: bnkit.Network) -> None:
    """pyAgrum reads some formats in single precision, and reverses the parents in XDSL and UAI, so its
    tables are compared as sorted cells. bnkit's are compared with the original's, cell by cell."""
    ours, theirs = bnkit.load(path), pyagrum.loadBN(str(path))
    assert len(ours.variables) == theirs.size() == len(original.variables)
    for number, variable in enumerate(original.variables):
        name = str(number) if path.suffix == ".uai" else variable.name
        cells = ours.variables[ours.index[name]].table.floats
        assert np.allclose(cells, variable.table.floats, atol=1e-9), (path, name)
        assert np.allclose(np.sort(cells, None), np.sort(theirs.cpt(name).toarray(), None), atol=1e-4), (
            path,
            name,
        )


def compared(files: dict[Path, bnkit.Network]) -> Iterator[tuple[str, ...]]:
    ratios = []
    for path, original in files.items():
        require_agreement(path, original)
        ours, theirs = best_time(partial(bnkit.load, path)), best_time(partial(pyagrum.loadBN, str(path)), 2)
        ratios.append(theirs / ours)
        yield path.name, duration(ours), duration(theirs), f"{ratios[-1]:.1f}×"
    yield "**geometric mean**", "", "", f"**{geometric_mean(ratios):.1f}×**"


def in_pgmpy(variables: dict[str, dict[str, Any]]) -> DiscreteBayesianNetwork:
    """Built and checked, from the same arrays. pgmpy wants a row for each state."""
    model = DiscreteBayesianNetwork()
    model.add_nodes_from(variables)
    model.add_edges_from([(parent, name) for name, body in variables.items() for parent in body["given"]])
    tables = []
    for name, body in variables.items():
        *counts, count = body["table"].shape
        names = {one: variables[one]["states"] for one in (name, *body["given"])}
        tables.append(
            TabularCPD(name, count, body["table"].reshape(-1, count).T, body["given"], counts, names)
        )
    model.add_cpds(*tables)
    model.check_model()
    return model


def from_arrays(name: str) -> tuple[str, ...]:
    original = bnkit.load(standard_path(name))
    variables = {
        one.name: {
            "states": list(one.states),
            "given": [original.variables[parent].name for parent in one.parents],
            "table": one.table.floats,
        }
        for one in original.variables
    }
    build = partial(bnkit.build, {"variables": variables})
    pairs = zip(build().tables, original.tables, strict=True)
    assert all(np.allclose(one.floats, other.floats, atol=1e-12) for one, other in pairs)
    ours, theirs = best_time(build, 10), best_time(partial(in_pgmpy, variables), 10)
    return name, duration(ours), duration(theirs), f"{theirs / ours:.1f}×"


def main(folder: Path) -> None:
    print_table(("from arrays", "bnkit", "pgmpy", "ratio"), map(from_arrays, ("alarm", "munin")))
    header = ("file", "bnkit", "pyAgrum", "ratio")
    networks = {name: bnkit.load(standard_path(name)) for name in LARGE}
    for name in LARGE:
        (folder / f"{name}.bif").write_bytes(gzip.decompress(standard_path(name).read_bytes()))
    print_table(header, compared({folder / f"{name}.bif": networks[name] for name in LARGE}))
    for ending in ENDINGS:
        files = {folder / f"{name}.{ending}": networks[name] for name in CONVERTED}
        for path, network in files.items():
            (write_uai if ending == "uai" else write_network)(network, path)
        print_table(header, compared(files))
    scenario = folder / "munin.yaml"
    bnkit.save(networks["munin"], scenario)
    pairs = zip(bnkit.load(scenario).tables, networks["munin"].tables, strict=True)
    assert all(np.allclose(one.floats, other.floats, atol=1e-12) for one, other in pairs)
    took = duration(best_time(partial(bnkit.load, scenario)))
    print_table(("file", "bnkit"), [(scenario.name, took)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
