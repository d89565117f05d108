"""The inputs that an answer hangs on."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bnkit.analysis.sensitivity import Sensitivity
from bnkit.analysis.sensitivity.inputs import Input
from bnkit.inference.values import Value
from bnkit.model.literals import fraction_text
from bnkit.views.blocks import Bar, Block, Cell, Line, Table
from bnkit.views.number_format import brief, decimal_text, equated, json_number, json_value

if TYPE_CHECKING:
    from bnkit.analysis.uncertainty.result import Uncertainty

TOP = 12
# A derivative in floats is a difference of larger numbers, so its last digits are rounding.
_SURE_DIGITS = 10


def headline(result: Sensitivity | Uncertainty, insist: bool = False) -> str:
    """The answer, or for a decision the best option and its lead."""
    if not result.options:
        return f"{result.text} {equated(result.number, insist)}"
    best, second, *_ = result.options
    if not result.value:
        return f"{result.text} = {best} or {second} (a tie)"
    return f"{result.text} = {best}, ahead of {second} by {brief(result.number, insist)}"


def sensitivity_document(result: Sensitivity, insist: bool = False, top: int = TOP) -> Iterator[Block]:
    """The answer, and a row for each of the `top` inputs."""
    yield Line(headline(result, insist), "strong")
    shown = result.inputs[:top]
    if not shown:
        yield Line("There is no parameter, and no number in a table, to rank.")
    else:
        yield from _ranking(result, shown, insist)
    if len(result.inputs) > top:
        yield Line(f"These are the first {top:,} of {len(result.inputs):,} inputs.", "quiet", cut=True)
    yield from (Line(note, "quiet") for note in result.notes)


def _ranking(result: Sensitivity, shown: Sequence[Input], insist: bool) -> Iterator[Block]:
    sizes = [abs(_effect(one).value) for one in shown]
    largest = max(sizes)
    header = ["input", "value", "derivative", "flips at", "value × derivative", ""]
    rows: list[list[Cell]] = [
        [*_row(one, insist), Bar(size / largest if 0 < largest < math.inf else 0)]
        for one, size in zip(shown, sizes, strict=True)
    ]
    if result.threshold is None:
        flips = header.index("flips at")
        del header[flips]
        for row in rows:
            del row[flips]
        yield Table(rows, header, "<>>>")
        yield Line("Each input is moved alone. Give a threshold to see where the answer reaches it.", "quiet")
        return
    yield Table(rows, header, "<>>>>")
    flip = "another option is as good" if result.options else f"the answer reaches {brief(result.threshold)}"
    yield Line(f"Each input is moved alone, and flips the conclusion where {flip}.", "quiet")


def _denoised(number: Value) -> Value:
    if number.exact is not None:
        return number
    return replace(number, value=float(f"{number.value:.{_SURE_DIGITS}g}"))


def _effect(one: Input) -> Value:
    """Value × derivative, by logarithms, since either may be beyond a double."""
    factors = one.value, Value(0.0) if one.derivative is None else one.derivative
    if any(not factor.value and factor.log is None for factor in factors):
        return Value(0.0)
    log = sum(math.log(abs(factor.value)) if factor.log is None else factor.log for factor in factors)
    sign = math.prod(math.copysign(1, factor.value) for factor in factors)
    if abs(log) < 700:
        return _denoised(Value(sign * math.exp(log)))
    return Value(math.copysign(math.inf if log > 0 else 0, sign), log=log)


def without_flip(one: Input) -> str:
    """What is known of an input that has no flip point: that there is none, or where none was found."""
    if one.searched:
        low, high = map(_end_text, one.searched)
        return f"none in {low}..{high}"
    return "never" if one.never else ""


def _end_text(end: Value) -> str:
    if 1e6 <= abs(end.value) < math.inf:
        return f"{end.value:.3g}".replace("e+0", "e").replace("e+", "e")
    return decimal_text(end)


def _row(one: Input, insist: bool) -> tuple[Cell, ...]:
    flip = without_flip(one) if one.flips_at is None else brief(one.flips_at, insist)
    if one.flips_to is not None:
        flip += f" → {one.flips_to}"
    if one.derivative is None:
        return f"{one.name} ({one.remark})", brief(one.value, insist), "", flip, ""
    figures = brief(one.value, insist), brief(_denoised(one.derivative), insist)
    return one.name, *figures, one.remark or flip, decimal_text(_effect(one))


def _fraction(number: Value | None) -> str | None:
    return None if number is None or number.exact is None else fraction_text(number.exact)


def _entry(one: Input) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": one.name, "kind": one.kind}
    figures = {"value": one.value, "derivative": one.derivative, "flips_at": one.flips_at}
    for key, number in figures.items():
        entry[key] = None if number is None else json_number(number.value)
        if number is not None and number.log is not None:
            entry[f"log_{key}"] = number.log
    if one.value.exact is not None:
        entry["exact"] = {key: _fraction(number) for key, number in figures.items()}
    if one.flips_to is not None:
        entry["flips_to"] = one.flips_to
    if one.never:
        entry["never"] = True
    if one.searched:
        entry["searched"] = [json_number(end.value) for end in one.searched]
    return entry | {"remark": one.remark} if one.remark else entry


def sensitivity_data(result: Sensitivity) -> dict[str, Any]:
    """For JSON, with every input."""
    options = {option: json_number(value.value) for option, value in result.options.items()}
    return {
        "query": result.query,
        "understood": result.text,
        **json_value(result.number),
        "threshold": None if result.threshold is None else json_number(result.threshold.value),
        **({"values": options} if options else {}),
        "inputs": list(map(_entry, result.inputs)),
        "notes": result.notes,
    }
