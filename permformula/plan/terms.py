"""What `t(x1 | x2)`, `F(a + b)`, `anova(.)` and the rest point at in a model."""

from __future__ import annotations

from permformula.data.design import Design
from permformula.errors import listing, suggestion
from permformula.language.models import Term, Terms, expand
from permformula.language.syntax import Call, Expr, Literal, is_dot, operands
from permformula.records import record
from permformula.statistics.regression.basis import Basis, Hypothesis


@record
class Target:
    name: str
    expr: Expr
    terms: list[Term]
    hypothesis: Hypothesis
    columns: list[int]  # of the design
    given: list[int] | None = None  # the columns that it allows for; None for all the others


@record
class Targets:
    terms: Terms
    design: Design
    basis: Basis
    absorbed: list[str]  # the factors' names

    @property
    def _first(self) -> int:
        """The first column past the intercept, and past any absorbed effects."""
        return len(self.design.spans.get(Term(), ()))

    def _split(self, call: Call) -> tuple[list[Expr], list[Expr] | None]:
        """What is tested, and any list after a bar."""
        if not call.args:
            raise call.error(
                f"{call.function}() needs a term.",
                f"Write {call.function}(x), or {call.function}(.) for all.",
            )
        for i, arg in enumerate(call.args):
            tested, *given = operands(arg, "|")
            if given:
                return [*call.args[:i], tested], [*given, *call.args[i + 1 :]]
        return list(call.args), None

    def _check_given(self, given: list[Expr] | None, tested: list[Term]) -> None:
        if given is None or any(map(is_dot, given)):
            return
        listed = [term for expr in given for term in self._terms(expr)]
        others = [term for term in self.terms.terms if term not in tested]
        label = self.terms.label
        fix = f"After the bar write {' + '.join(map(label, others)) or 1}, or leave the bar out."
        if twice := [term for term in listed if term in tested]:
            raise given[0].error(
                f"{listing(map(label, twice))} is both tested and adjusted for.", fix
            )
        if lacking := [term for term in others if term not in listed]:
            cause = (
                f"The model also adjusts for {listing(map(label, lacking))}, which the list after "
                "the bar leaves out."
            )
            raise given[0].error(cause, fix)

    def _terms(self, expr: Expr) -> list[Term]:
        if is_dot(expr):
            return self.terms.terms
        labels = {self.terms.label(term): term for term in self.terms.terms}
        if isinstance(expr, Literal) and expr.value in labels:
            return [labels[str(expr.value)]]
        own = expand(expr)
        if own.idle_powers:
            raise expr.error(
                f"In a model, {expr.text} is not a power.",
                f"Write I({expr.text}), in the model too.",
            )
        for term in own.terms:
            if term not in self.terms.terms:
                fix = suggestion(
                    own.label(term),
                    dict.fromkeys([*labels, *self.design.names[self._first :]]),
                    "model's terms and coefficients",
                )
                if own.label(term) in self.absorbed:
                    raise expr.error(
                        f"{own.label(term)} is absorbed, so its effects are not estimated.",
                        f"To test them, write factor({own.label(term)}) before the bar.",
                    )
                # Another level of by() may have a factor's level that these rows lack.
                is_level = any(
                    self.design.names[span[0]] != label and own.label(term).startswith(label)
                    for label, known in labels.items()
                    if (span := self.design.spans[known])
                )
                refuse = expr.too_little if is_level else expr.error
                raise refuse(f"{own.label(term)} is not in the model.", fix)
        return own.terms

    def _named_column(self, expr: Expr) -> int | None:
        name = (
            expr.value if isinstance(expr, Literal) and isinstance(expr.value, str) else expr.text
        )
        for term, span in self.design.spans.items():  # the column q2 comes before level 2 of q
            if term and self.terms.label(term) == name:
                return span[0] if len(span) == 1 else None
        for spelling in (name, expr.label, f"({name})"):
            for column in self.design.shown:
                if sorted(self.design.names[column].split(":")) == sorted(spelling.split(":")):
                    return column
        return None

    def _term_of(self, column: int) -> Term:
        return next(term for term, span in self.design.spans.items() if column in span)

    def coefficients(self, call: Call, with_intercept: bool) -> list[Target]:
        tested, given = self._split(call)
        found: dict[int, Expr] = {}
        for expr in (part for arg in tested for part in operands(arg, "+")):
            if (named := self._named_column(expr)) is not None:
                found[named] = expr
            elif is_dot(expr):
                columns = self.design.shown
                if not with_intercept and len(self.design.names) > self._first:
                    columns = range(self._first, len(self.design.names))
                found |= dict.fromkeys(columns, expr)
            else:
                found |= {
                    column: expr for term in self._terms(expr) for column in self.design.spans[term]
                }
        self._check_given(given, list(map(self._term_of, found)))
        if not found:
            raise call.error(
                "This names no coefficient.", f"The coefficients are {listing(self.design.names)}."
            )
        return [self.coefficient(column, expr) for column, expr in found.items()]

    def coefficient(self, column: int, expr: Expr) -> Target:
        name = self.design.names[column]
        if self.basis.tied_to([column]) is not None:
            raise self._not_estimable(name, [column], expr)
        return Target(name, expr, [self._term_of(column)], self.basis.coefficient(column), [column])

    def _not_estimable(self, name: str, columns: list[int], expr: Expr) -> Exception:
        others = self.basis.tied_to(columns) or []
        tied = list(dict.fromkeys(self.design.names[column] for column in others))
        if self.absorbed and all(column < self.design.hidden for column in others):
            return expr.too_little(
                f"{name} cannot be estimated: the effects of {listing(self.absorbed)} absorb all "
                "that varies in it.",
                f"For an effect between them, write cluster={self.absorbed[-1]}, and take that "
                "factor out of within= or from after the bar.",
            )
        if not tied:
            return expr.too_little(
                f"{name} cannot be estimated: it is zero in every row.", "Remove it from the model."
            )
        cause = (
            f"{name} cannot be estimated: it is tied to {listing(tied)}, so their effects cannot "
            "be told apart."
        )
        return expr.too_little(cause, "Remove one of them from the model.")

    def joint(self, call: Call, kind: int) -> list[Target]:
        """One target for each argument; for `anova`, one for each term."""
        tested, given = self._split(call)
        sets = []
        for expr in tested:
            column = self._named_column(expr)
            if column is not None and len(self.design.spans[self._term_of(column)]) > 1:
                return self.coefficients(call, with_intercept=False)
            terms = self._terms(expr)
            if not terms:
                raise expr.error("There are no terms here to test.")
            sets += (
                [(expr, [term]) for term in terms] if call.function == "anova" else [(expr, terms)]
            )
        self._check_given(given, [term for _, terms in sets for term in terms])
        return [self.of_terms(terms, kind, expr) for expr, terms in sets]

    def whole(self, expr: Expr) -> Target:
        """All the terms at once; with none, the intercept."""
        return self.of_terms(self.terms.terms or [Term()], 3, expr)

    def of_terms(self, tested: list[Term], kind: int, expr: Expr) -> Target:
        """Type 1 allows for earlier terms, 2 for those that contain no tested one, 3 for all."""
        spans = self.design.spans
        columns = [column for term in tested for column in spans[term]]
        given = [
            column
            for term, span in spans.items()
            if term not in tested and (kind != 2 or not any(own < term for own in tested))
            for column in span
            if kind != 1 or column < min(columns)
        ]
        name = " + ".join(map(self.terms.label, tested))
        hypothesis = self.basis.hypothesis(columns, given)
        if not len(hypothesis.tested):
            raise self._not_estimable(name, columns, expr)
        return Target(name, expr, tested, hypothesis, columns, given)
