"""The inputs that an answer hangs on."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from bnkit.analysis.inputs import NOT_SMOOTH, Input
from bnkit.analysis.sensitivity import Sensitivity
from bnkit.inference.results import Value
from bnkit.model.literals import fraction_text
from bnkit.views.blocks import Bar, Block, Cell, Grid, Line
from bnkit.views.brief import brief
from bnkit.views.figures import decimal_text, equated, json_number, json_value

TOP = 12


def headline(result: Sensitivity, exact: bool = False) -> str:
    if not result.options:
        return f"{result.text} {equated(result.number, exact)}"
    best, second, *_ = result.options
    if not result.value:
        return f"{result.text} = {best} or {second} (a tie)"
    return f"{result.text} = {best}, ahead of {second} by {brief(result.number, exact)}"


def document(result: Sensitivity, exact: bool = False, top: int = TOP) -> Iterator[Block]:
    yield Line(headline(result, exact), "strong")
    shown = result.inputs[:top]
    if not shown:
        yield Line("There is no parameter, and no number in a table, to rank.")
    else:
        sizes = [abs(_effect(one).value) for one in shown]
        largest = max(sizes) if 0 < max(sizes) < float("inf") else 0
        rows = [
            (*_row(one, exact), Bar(largest and size / largest))
            for one, size in zip(shown, sizes, strict=True)
        ]
        yield Grid(rows, ("input", "value", "derivative", "flips at", "value × derivative", ""), "<>>>>")
        flip = (
            "another option is as good" if result.options else f"the answer reaches {brief(result.threshold)}"
        )
        yield Line(f"Each input is moved alone, and flips the conclusion where {flip}.", "quiet")
    if len(result.inputs) > top:
        yield Line(f"These are the first {top:,} of {len(result.inputs):,} inputs.", "quiet", cut=True)
    yield from (Line(note, "quiet") for note in result.notes)


def _effect(one: Input) -> Value:
    factors = one.value, one.derivative or Value(0.0)
    if any(not factor.value and factor.log is None for factor in factors):
        return Value(0.0)
    log = sum(math.log(abs(factor.value)) if factor.log is None else factor.log for factor in factors)
    sign = math.prod(math.copysign(1, factor.value) for factor in factors)
    return (
        Value(sign * float(f"{math.exp(log):.12g}"))
        if abs(log) < 700
        else Value(math.copysign(math.inf if log > 0 else 0, sign), log=log)
    )


def _row(one: Input, exact: bool) -> tuple[Cell, ...]:
    flip = "never" if one.flips_at is None else brief(one.flips_at, exact)
    if one.flips_to is not None:
        flip += f" → {one.flips_to}"
    if one.derivative is None:
        unsought = one.flips_at is None and one.remark != NOT_SMOOTH
        return f"{one.name} ({one.remark})", brief(one.value, exact), "", "" if unsought else flip, ""
    figures = brief(one.value, exact), brief(one.derivative, exact)
    return one.name, *figures, one.remark or flip, decimal_text(_effect(one))


def _fraction(number: Value | None) -> str | None:
    return None if number is None or number.exact is None else fraction_text(number.exact)


def _entry(one: Input) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": one.name, "kind": one.kind}
    figures = {"value": one.value, "derivative": one.derivative, "flips_at": one.flips_at}
    for key, number in figures.items():
        entry[key] = number and json_number(number.value)
        if number and number.log is not None:
            entry[f"log_{key}"] = number.log
    if one.value.exact is not None:
        entry["exact"] = {key: _fraction(number) for key, number in figures.items()}
    if one.flips_to is not None:
        entry["flips_to"] = one.flips_to
    return entry | {"remark": one.remark} if one.remark else entry


def data(result: Sensitivity) -> dict[str, Any]:
    options = {option: json_number(value.value) for option, value in result.options.items()}
    return {
        "query": result.query,
        "understood": result.text,
        **json_value(result.number),
        "threshold": json_number(result.threshold.value),
        **({"values": options} if options else {}),
        "inputs": list(map(_entry, result.inputs)),
        "notes": result.notes,
    }
