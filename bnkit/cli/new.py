from __future__ import annotations

import click

from bnkit.cli import output
from bnkit.formats.files import new


@click.command("new")
@click.argument("out", type=click.Path())
@click.option("--from", "example", metavar="NAME", help="Start from a copy of this bundled scenario.")
def command(out: str, example: str | None) -> None:
    """Write a commented starter file. It never overwrites.

    \b
    Example:
      bnkit new mine.yaml
    """
    new(out, example)
    output.note(f"Wrote {out}. Next: bnkit query {out}")
