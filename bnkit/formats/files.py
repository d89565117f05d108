"""Loading a network from a file in any format that bnkit reads."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from bnkit.errors import InvalidNetwork, InvalidQuery, Location, nearest
from bnkit.formats.bundled import bundled_paths
from bnkit.formats.disk import PathLike, read_source, write_whole
from bnkit.formats.yaml_reader import read_scenario
from bnkit.language.build import build
from bnkit.model.network import Network


def load(source: PathLike, parameters: Mapping[str, object] | None = None) -> Network:
    """The network in a file, or a bundled scenario by name, with any `parameters` set."""
    with _collector_paused():
        return build(read_scenario(read_source(find(source))), parameters)


def find(source: PathLike) -> Path:
    """A file of that name comes before a bundled scenario."""
    name = os.fspath(source)
    if os.path.exists(name) and not os.path.isdir(name):  # noqa: PTH110, PTH112 (these never raise)
        return Path(name)
    bundled = bundled_paths()
    if name in bundled:
        return bundled[name]
    fix = nearest(Path(name).stem, bundled) or "Run bnkit examples to list the bundled scenarios."
    raise InvalidNetwork("there is no such file or bundled scenario", Location(name), fix)


def examples() -> dict[str, str]:
    """The title of each bundled scenario, by its name."""
    return {name: str(read_scenario(read_source(path)).title) for name, path in bundled_paths().items()}


def new(path: PathLike, example: str | None = None) -> None:
    """Write a commented starter scenario, or a copy of a bundled one, to a file that does not exist yet."""
    where = Location(os.fspath(path))
    if os.path.lexists(path):
        raise InvalidQuery("already exists", where, "Choose another name, or delete it first.")
    if not os.fspath(path).lower().endswith((".yaml", ".yml")):
        raise InvalidQuery("a scenario's name ends in .yaml", where)
    original = find(example) if example else Path(__file__).with_name("starter.yaml")
    write_whole(path, original.read_bytes())


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Loading makes many objects and no garbage; looking for cycles among them would double its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
