"""Loading and saving a network. This is the one place where the formats are listed."""

from __future__ import annotations

import gc
import gzip
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from bnkit.errors import InvalidNetwork, InvalidQuery, Location, nearest
from bnkit.formats.bundled import bundled_paths
from bnkit.formats.disk import PathLike, read_source, refuse_overwriting, write_whole
from bnkit.formats.yaml_reader import read_scenario
from bnkit.language.build import build
from bnkit.model.network import Network
from bnkit.model.scenario import Scenario
from bnkit.model.text import Source


class Format(NamedTuple):
    """Its code is in `formats.NAME_reader` and `formats.NAME_writer`, which are imported when needed."""

    name: str
    endings: tuple[str, ...]
    writable: bool = True


YAML = Format("yaml", (".yaml", ".yml"))
XMLBIF = Format("xmlbif", (".xmlbif", ".bifxml", ".xml", ".xbif"))
FORMATS = (
    YAML,
    Format("bif", (".bif",)),
    XMLBIF,
    Format("net", (".net", ".hugin")),
    Format("xdsl", (".xdsl",)),
    Format("dne", (".dne", ".dnet"), writable=False),
    Format("uai", (".uai",), writable=False),
)


def load(source: PathLike, parameters: Mapping[str, object] | None = None) -> Network:
    """The network in a file, or a bundled scenario by name, with any `parameters` set."""
    with collector_paused():
        return build(_read(read_source(find(source))), parameters)


def save(network: Network, path: PathLike) -> None:
    """Write the network in the format that the path's ending names. What had to change is a warning."""
    for note in write_network(network, path):
        warnings.warn(note, stacklevel=2)


def write_network(network: Network, path: PathLike) -> Sequence[str]:
    """As `save`, but it returns the notes on what had to change."""
    name = os.fspath(path)
    writer = import_module(f"bnkit.formats.{writable_format(name).name}_writer")
    refuse_overwriting(path, network.scenario.file)
    with collector_paused():
        text, notes = writer.write(network)
    write_whole(path, gzip.compress(text.encode(), mtime=0) if name.lower().endswith(".gz") else text)
    return [f"{name}: {note}" for note in notes]


def writable_format(path: PathLike) -> Format:
    found = _format_of(path)
    if found is None or not found.writable:
        problem = (
            f"bnkit reads {found.name.upper()}, but does not write it"
            if found
            else "its ending names no format"
        )
        endings = ", ".join(one.endings[0] for one in FORMATS if one.writable)
        raise InvalidQuery(problem, Location(os.fspath(path)), f"End the name with one of: {endings}.")
    return found


def _format_of(path: PathLike) -> Format | None:
    name = os.fspath(path).lower().removesuffix(".gz")
    return next((one for one in FORMATS if name.endswith(one.endings)), None)


def _read(source: Source) -> Scenario:
    """A file with any other ending, such as .json, is a scenario. Weka saves XML as .bif."""
    found = _format_of(source.name) or YAML
    if found is YAML:
        return read_scenario(source)
    if found.name == "bif" and source.content.lstrip().startswith("<"):
        found = XMLBIF
    scenario: Scenario = import_module(f"bnkit.formats.{found.name}_reader").read(source)
    return scenario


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
    if not os.fspath(path).lower().endswith(YAML.endings):
        raise InvalidQuery("a scenario's name ends in .yaml", where)
    original = find(example) if example else Path(__file__).with_name("starter.yaml")
    write_whole(path, original.read_bytes())


@contextmanager
def collector_paused() -> Iterator[None]:
    """Loading makes many objects and no garbage; looking for cycles among them would double its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
