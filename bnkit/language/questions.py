"""Reading a question against a network: one query such as `P(a | b)`, or arithmetic on several.

What follows the bar is read by `findings.py`. The types that questions are read into are in `model.question`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from bnkit.errors import InvalidQuery
from bnkit.language import hypotheses, parser, slices
from bnkit.language.findings import FindingReader
from bnkit.language.names import Names, names_of
from bnkit.language.operators import negated
from bnkit.language.plain import plain_question
from bnkit.language.resolve import Resolver
from bnkit.language.syntax import Node
from bnkit.model.expression import Expression, InState, Parameter, Reference, chain, variables_in
from bnkit.model.network import Network
from bnkit.model.question import (
    BestQuery,
    DeviationQuery,
    DistributionQuery,
    Finding,
    IndependenceQuery,
    MapQuery,
    MeanQuery,
    MedianQuery,
    MpeQuery,
    NumberQuery,
    Observation,
    OddsQuery,
    ProbabilityQuery,
    Query,
    Question,
    RatioQuery,
    VarianceQuery,
)
from bnkit.model.states import States
from bnkit.model.text import locate

_SUMMARIES = "Ask for a probability with P(…), a mean with E(…), or LR(…), Var(…), SD(…), median(…), dist(…) or MAP(…)."
_OF_A_NUMBER = ("E", "Var", "SD", "median")
_QUERIES = {
    kind.keyword: kind
    for kind in (
        ProbabilityQuery,
        OddsQuery,
        DistributionQuery,
        MeanQuery,
        VarianceQuery,
        DeviationQuery,
        MedianQuery,
        RatioQuery,
        MapQuery,
        MpeQuery,
        BestQuery,
    )
}


def read_question(
    network: Network, text: str, given: Sequence[Finding] = (), *, each: bool = False
) -> Question:
    """`given` joins the findings of every query. Only a caller that can show many answers allows `each`.

    >>> read_question(bnkit.load("monty-hall"), "P(Door3 | host opens 2)").text
    'P(car = Door3 | host = opens 2)'
    """
    # A variable with no table may have no states either, and then the question could not even be read.
    network.require_tables()
    if not given and (plain := plain_question(network, text)):
        return plain
    reader = _Reader(text, names_of(network), given, each)
    root = reader.root()
    if root.kind == "call" and root.text in parser.QUESTIONS:
        query = reader.query(root)
        return Question(text, query.text, (query,))
    if not _holds_a_query(root):
        unknown = root.kind == "call" and root.text not in parser.BUILT_IN.values()
        fix = _SUMMARIES if unknown else f"Did you mean P({text})?"
        raise InvalidQuery("this is not a question", locate(text, 0), fix)
    reader.asking = False
    arithmetic = reader.number(root)
    understood = f"({arithmetic.text})" if root.kind in ("compare", "and", "or", "not") else arithmetic.text
    return Question(text, understood, tuple(reader.queries), arithmetic)


def is_question(network: Network, text: str) -> bool:
    """Whether the text asks something, rather than stating findings."""
    return _holds_a_query(Resolver(text, names_of(network)).root())


def _holds_a_query(node: Node) -> bool:
    return (node.kind == "call" and node.text in parser.QUESTIONS) or any(map(_holds_a_query, node.parts))


class _Reader(FindingReader):
    """Reads a question. In arithmetic on answers, the nth query stands as variable n."""

    def __init__(self, text: str, names: Names, given: Sequence[Finding], each: bool = False) -> None:
        super().__init__(text, names, each)
        self.given = given
        self.queries: list[Query] = []
        # Whether the reader is inside a query, where variables may stand, or in the arithmetic around it.
        self.asking = True

    def on_call(self, node: Node) -> Expression:
        if self.asking or node.text not in parser.QUESTIONS:
            return super().on_call(node)
        query = self.query(node)
        if not isinstance(query, NumberQuery):
            raise self.fault(node, f"{query.text} is not a number, so it cannot be used in arithmetic")
        self.queries.append(query)
        return Reference(len(self.queries) - 1, "number", query.text)

    def reference(self, variable: int) -> Reference:
        if not self.asking:
            name = self.names.labels[variable]
            raise InvalidQuery(
                f"{name} can only stand inside P(…), E(…) or another question", locate(self.text, 0)
            )
        return super().reference(variable)

    def declared(self, name: str, node: Node) -> Expression:
        found = super().declared(name, node)
        if not self.asking and variables_in(found) and not isinstance(found, Parameter):
            raise self.fault(node, f"{name} can only stand inside P(…), E(…) or another question")
        return found

    def states_of(self, expression: Expression) -> States | None:
        return super().states_of(expression) if self.asking else None

    def query(self, node: Node) -> Query:
        self.asking, kind = True, node.text
        before, against, after = hypotheses.sides(node)
        if (kind == "MPE") != (not before):
            fix = (
                "MPE assigns every variable; use MAP for some." if before else f"Write {kind}(… | findings)."
            )
            raise self.fault(node, f"{kind} needs {'nothing' if before else 'something'} before the bar", fix)
        if against == []:
            raise self.fault(node, "LR needs a hypothesis after vs", "Write: LR(a vs b | findings)")
        if kind in ("P", "odds", "LR"):
            self.refuse_slash(before, bool(after))
        targets, label = self.targets(before)
        if kind == "independent":
            query: Query = self.independence(node, targets, after)
        else:
            kind, targets = self.checked_targets(node, targets, before)
            if against is not None:
                others, other_label = self.targets(against)
                targets += self.checked_targets(node, others, against)[1]
                label += f" vs {other_label}"
            elif kind == "LR":
                targets.append(negated(self, targets[0], hypotheses.opposite(self, targets[0])))
            members = [self.members(item) for item in after]
            stated = [[finding for member in own for finding in member] for own in members]
            shown = [self.shown_findings(item, found) for item, found in zip(after, stated, strict=True)]
            findings = (*(finding for found in stated for finding in found), *self.given)
            findings = hypotheses.checked(self, node, targets, findings)
            conditions = hypotheses.echo(list(zip(shown, stated, strict=True)), self.given)
            inside = " ".join(filter(None, [label, conditions and "| " + conditions]))
            query = _QUERIES[kind](tuple(targets), findings, f"{node.text}({inside})")
            if isinstance(query, RatioQuery):
                query = replace(query, members=hypotheses.numbered(members, len(self.given)))
        self.asking = False
        return query

    def targets(self, items: Sequence[Node]) -> tuple[list[Expression], str]:
        groups = [slices.stated(self, item, self.expression) for item in items]
        labels = [slices.shown(self, item, group) for item, group in zip(items, groups, strict=True)]
        return [target for group in groups for target in group], ", ".join(labels)

    def shown_findings(self, item: Node, findings: Sequence[Finding]) -> str:
        if item.kind == "observation":
            return findings[0].text
        if item.kind == "for" or next(slices.runs_in(item), None):
            return slices.shown(self, item, ())
        return ", ".join(finding.text for finding in findings)

    def refuse_slash(self, items: Sequence[Node], has_bar: bool) -> None:
        for item in items:
            inner = [item, *item.parts] if item.kind == "compare" else [item]
            for part in inner:
                if part.kind != "product" or "/" not in part.operators or has_bar:
                    continue
                divisor = part.parts[part.operators.index("/") + 1]
                try:
                    mistaken = self.expression(divisor).type != "number"
                except InvalidQuery:
                    mistaken = (
                        part.parts[0].kind != "number" and self.expression(part.parts[0]).type != "number"
                    )
                if mistaken:
                    raise self.fault(divisor, "'/' divides", "For 'given', write the bar: P(a | b).")

    def checked_targets(
        self, node: Node, targets: list[Expression], items: Sequence[Node]
    ) -> tuple[str, list[Expression]]:
        kind = node.text
        if not targets and kind != "MPE":
            raise self.fault(node, "this run is empty")
        for item in items[1:]:
            if item.kind == "number":
                raise self.fault(
                    item, "a comma inside a number, or a number by itself", "Write 80000 or 0.2."
                )
        if kind in ("odds", "LR") or (kind == "P" and all(map(self.is_condition, targets))):
            conditions = [self.as_condition(target, items[0]) for target in targets]
            text = ", ".join(condition.text for condition in conditions)
            return kind, [conditions[0] if len(conditions) == 1 else chain("and", conditions, text)]
        if kind in (*_OF_A_NUMBER, "best") and len(targets) > 1:
            raise self.fault(node, f"{kind} takes one thing before the bar", "Add several up with sum(…).")
        if kind in _OF_A_NUMBER:
            return kind, [self.as_number(targets[0], items[0])]
        if kind in ("MAP", "best"):
            chosen = [self.variable(target, items[0]) for target in targets]
            if kind == "best" and chosen[0] not in self.names.decisions:
                raise self.fault(items[0], f"{targets[0].text} is not a decision")
            if len(set(chosen)) < len(chosen):
                raise self.fault(node, "a variable is named twice")
        return "dist" if kind == "P" else kind, targets

    def independence(self, node: Node, targets: Sequence[Expression], after: Sequence[Node]) -> Query:
        if len(targets) != 2:
            raise self.fault(node, "independent takes two variables", "Write: independent(a, b | c)")
        for target in targets:
            self.variable(target, node)
        after = [item.parts[0] if item.text == "each" and len(item.parts) == 1 else item for item in after]
        known = [one for item in after for one in slices.stated(self, item, self.expression)]
        known += [
            InState(one.variable, (one.state,), one.text)
            for one in self.given
            if isinstance(one, Observation)
        ]
        if not all(isinstance(one, Reference | InState) for one in known) or any(
            not isinstance(one, Observation) for one in self.given
        ):
            raise self.fault(node, "after its bar, independent takes only variables or their states")
        conditions = " | " + ", ".join(one.text for one in known) if known else ""
        text = f"independent({targets[0].text}, {targets[1].text}{conditions})"
        return IndependenceQuery(tuple(targets), (), text, variables_in(*known))
