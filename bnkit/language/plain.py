"""Plain questions: those that only name variables and their states, spelt exactly.

`P(lung | smoke = yes, xray = yes)` says no more than a target and a mapping of evidence do. Most questions are
like it, and on a small network a descent through the grammar takes longer than the inference. So such a question is
cut at its commas, and its items are looked up. Whatever is not found that way is left to the grammar.
"""

from __future__ import annotations

import re

from bnkit.language.names import OPERATOR_WORDS, Names, names_of
from bnkit.language.resolve import Resolver
from bnkit.model.expression import Expression, InState
from bnkit.model.network import Network
from bnkit.model.question import DistributionQuery, ProbabilityQuery, Question

# A comma before a digit may be inside a number.
_COMMA = re.compile(r",(?![0-9]) *")
# Several words might be a variable and its state as well, unless they are in quotes.
_VARIABLE = re.compile(r'([\w()]+)|"([^"]+)"')


def plain_question(network: Network, text: str) -> Question | None:
    """The question, if it is the probability of one variable or state, given only some states.

    >>> taxi = bnkit.load("taxi")
    >>> plain_question(taxi, "P(taxi|witness=says green)").text, plain_question(taxi, "P(not Green)")
    ('P(taxi | witness = says green)', None)
    """
    names = names_of(network)
    if not text.startswith("P(") or not text.endswith(")") or "P" in names.beginnings:
        return None
    before, bar, after = text[2:-1].partition("|")
    target = _target(names, before.strip())
    if target is None:
        return None
    items = _COMMA.split(after.strip()) if bar else ()
    findings = tuple(filter(None, map(names.observations.__getitem__, items)))
    if len(findings) < len(items):
        return None
    given = " | " + ", ".join([one.text for one in findings]) if bar else ""
    kind = ProbabilityQuery if isinstance(target, InState) else DistributionQuery
    query = kind((target,), findings, f"P({target.text}{given})")
    return Question(text, query.text, (query,))


def _target(names: Names, text: str) -> Expression | None:
    match = _VARIABLE.fullmatch(text)
    name = (match[1] or match[2]) if match else ""
    if name not in names.variables or name in names.beginnings or text in OPERATOR_WORDS:
        seen = names.observations[text]
        return seen and InState(seen.variable, (seen.state,), seen.text)
    resolver = Resolver(text, names)
    variable = resolver.reference(names.variables[name])
    return resolver.meaning_yes(variable) or variable
