"""A model's prediction as text for a person, complete enough to compute it by hand."""

import re
from collections.abc import Iterable, Iterator
from numbers import Integral

import numpy as np

from stepwise.arrays import Floats
from stepwise.data.layout import Layout
from stepwise.data.variables import Factor, Variable
from stepwise.errors import StepwiseError
from stepwise.export import linear, piecewise
from stepwise.formula.expression import Column, Source
from stepwise.formula.tokens import quote
from stepwise.formula.tree import Call, Literal, Node, rebuild, spell, spell_constant, walk
from stepwise.formula.vectors import Constant, Level
from stepwise.models.predictor import GroupEffects
from stepwise.phrases import count
from stepwise.report.document import printable
from stepwise.results.prediction import FinalModel

MOST_GROUPS = 50


def equation(model: FinalModel, digits: int | None) -> str:
    if not (digits is None or (isinstance(digits, Integral) and 1 <= digits <= 17)):
        raise StepwiseError(f"digits must be a whole number from 1 to 17, not {digits!r}.")
    writer = _Writer(model, digits or _enough_digits(model))
    lines = [*writer.outcome(), *writer.sums()]
    if notes := list(dict.fromkeys(writer.notes)):
        lines += ["", "where", *("  " + line for note in notes for line in note.split("\0"))]
    return "\n".join(map(printable, lines))


def _enough_digits(model: FinalModel) -> int:
    """Seven, and more where the terms cancel, as the raw powers of a year do."""
    sizes = np.abs(linear.coefficients(model, linear.linear_predictor(model, "equation()")))
    lost = sizes @ np.abs(model.design.layout.centres) / np.maximum(sizes[:, 0], 1)
    return int(np.clip(5 + np.log10(lost.max() + 1), 7, 17))


class _Writer:
    def __init__(self, model: FinalModel, digits: int) -> None:
        self.model, self.design, self.digits = model, model.design, digits
        self.predictor = linear.linear_predictor(model, "equation()")
        self.notes: list[str] = []

    def outcome(self) -> Iterator[str]:
        response, predictor = self.design.response, self.predictor
        name, classes = response.source.label, response.classes
        if classes and predictor.predicts_levels:
            for level, text in zip(classes.levels, predictor.probability_formulas, strict=True):
                yield f"P({name} = {_level(level)}) = {self._rounded_text(text)}"
            if "plogis" in text:
                self.notes.append("plogis(t) = 1 / (1 + exp(-t))")
        elif classes and predictor.probability_formulas:
            yield f"P({name} = {_level(classes.levels[-1])}) = {predictor.inverse_link}"
        elif getattr(predictor, "baseline", None):
            yield f"relative risk = {predictor.inverse_link}"
        else:
            name = f"chance of {name}" if predictor.probability_formulas else name
            yield f"{name} = {predictor.inverse_link}"

    def sums(self) -> Iterator[str]:
        layout = self.design.layout
        shared = [(1.0, self._source(offset)) for offset in self.design.offsets]
        shared += [part for effects in self.predictor.effects for part in self._effects(effects)]
        betas = linear.coefficients(self.model, self.predictor)
        for name, beta in zip(linear.eta_names(self.predictor), betas, strict=True):
            constant, centres = linear.uncentred(layout, beta)
            parts = [(constant, "")] if constant else []
            for term in self.model.terms:
                parts += self._term(layout, term, beta, centres)
            first, *others = self._signed(parts + shared)
            yield from ["", f"{name} = {first}", *(f"{' ' * len(name)} {part}" for part in others)]
        if self.model.aliases is not None:
            self.notes.append("a combination of values that training lacked has no prediction")

    def _term(
        self, layout: Layout, term: int, beta: Floats, centres: Floats
    ) -> Iterator[tuple[float, str]]:
        for variables, table, centre in linear.products(layout, term, beta, centres):
            names = [self._columns(variable) for variable in variables]
            for cell in np.argwhere(table).tolist():
                text = " * ".join(own[at] for own, at in zip(names, cell, strict=True))
                yield table[tuple(cell)], _shifted(text, centre)

    def _columns(self, variable: Variable) -> list[str]:
        """A name for each column of a number, or each level of a factor."""
        name = self._source(variable.source)
        if isinstance(variable, Factor):
            self.notes.append("[...] is 1 if it holds and 0 if not; a new level has no prediction")
            return [
                f"[{name} is missing]" if at == variable.gap_code else f"[{name} = {_level(level)}]"
                for at, level in enumerate(variable.levels)
            ]
        names = [name + suffix for suffix in variable.suffixes]
        if variable.median is not None:
            names[-1] = f"[{name} is missing]"
            fills = (
                f"{own} = {self._number(x)}" for own, x in zip(names, variable.median, strict=False)
            )
            self.notes.append(f"if {name} is missing, {', '.join(fills)}")
        return names

    def _source(self, source: Source) -> str:
        for name in self.design.dates.keys() & set(source.columns):
            since = " since 1970-01-01" * (self.design.dates[name].kind == "date")
            self.notes.append(f"{quote(name)}, as a number, is in days{since}")
        if isinstance(source, Column):
            return source.spelling
        name = source.label
        splines = [n for n in walk(source.learned) if getattr(n, "function", "") in piecewise.NAMES]
        if splines[:1] != [source.learned] and (source.learns or self._hides_constants(source)):
            self.notes.append(f"{name} = {self._spelled(source.learned)}")
        for call in splines:
            assert isinstance(call, Call)
            self._spline(name if call is source.learned else self._spelled(call), call)
        return name

    def _hides_constants(self, source: Source) -> bool:
        """Whether it has numbers that its name does not show, such as a variable of the user's."""
        numbers = re.findall(r"\d+(?:\.\d+)?", spell(source.learned, lambda _: ""))  # type: ignore[union-attr]
        return not set(map(float, numbers)) <= set(
            map(float, re.findall(r"\d*\.?\d+", source.label))
        )

    def _spline(self, name: str, call: Call) -> None:
        node, pieces = piecewise.pieces(call)
        x, width = self._spelled(node), pieces[0].coefficients.shape[1]
        x = f"({x})" if isinstance(node, Call) else x
        for column in range(width):
            lines = []
            for piece in pieces:
                step = _shifted(x, self._round(piece.origin))
                powers = ["", step, *(f"{step}^{at}" for at in range(2, len(piece.coefficients)))]
                parts = zip(piece.coefficients[:, column].tolist(), powers, strict=False)
                limit = (
                    f"if {x} < {self._round(piece.below):.15g}" if piece.below < np.inf else "else"
                )
                lines.append((limit, " ".join(self._signed(part for part in parts if part[0]))))
            head = f"{name}[{column}] =" if width > 1 else f"{name} ="
            cases = "".join(f"\0  {limit}: {value}" for limit, value in lines)
            self.notes.append(head + (cases if len(lines) > 1 else f" {lines[0][1]}"))

    def _effects(self, effects: GroupEffects) -> Iterator[tuple[float, str]]:
        grouping = self.design.groupings[effects.grouping]
        unseen = "no prediction" if grouping.role == "absorbed" else self._number(effects.unseen)
        for variable in grouping.layout.variables.values():
            self._source(variable.source)
        for at, (slope, values) in enumerate(
            zip(grouping.slope_names, effects.values, strict=True)
        ):
            is_intercept = grouping.intercept and at == 0
            name = (
                f"effect({grouping.label})"
                if is_intercept
                else f"slope({slope} | {grouping.label})"
            )
            shown = zip(grouping.levels[:MOST_GROUPS], values, strict=False)
            lines = [f"{_level(level)}: {self._number(value)}" for level, value in shown]
            if (more := len(values) - MOST_GROUPS) > 0:
                lines.append(f"and {count(more, 'more group')}, which save() and to_sql() hold")
            self.notes.append("\0  ".join([f"{name} is, for", *lines, f"any other: {unseen}"]))
            yield 1.0, name if is_intercept else f"{name} * {slope}"

    def _signed(self, parts: Iterable[tuple[float, str]]) -> list[str]:
        words = []
        for value, name in parts:
            size = [] if name and abs(value) == 1 else [self._number(abs(value))]
            words.append(f"{'-' if value < 0 else '+'} {' * '.join(filter(None, [*size, name]))}")
        first = words[0].removeprefix("+ ") if words else "0"
        return [f"-{first[2:]}" if first[:2] == "- " else first, *words[1:]]

    def _number(self, value: float) -> str:
        return f"{value:.{self.digits}g}"

    def _round(self, value: Constant) -> Constant:
        """Centres and knots get more digits, as they are subtracted from numbers of their size."""
        if isinstance(value, list):
            return [self._round(item) for item in value]
        if not (isinstance(value, float) and np.isfinite(value)):
            return value
        return float(f"{value:.{self.digits + max(len(f'{abs(value):.0f}') - 1, 3)}g}")

    def _spelled(self, node: Node) -> str:
        def rounded(node: Node) -> Node:
            return (
                Literal(self._round(node.value))
                if isinstance(node, Literal)
                else rebuild(node, rounded)
            )

        return spell(rounded(node), quote)

    def _rounded_text(self, formula: str) -> str:
        return re.sub(r"\d+\.\d+", lambda number: self._number(float(number[0])), formula)


def _shifted(text: str, centre: float) -> str:
    return f"({text} {'-' if centre > 0 else '+'} {abs(centre):.15g})" if centre else text


def _level(level: Level) -> str:
    return spell_constant(level if isinstance(level, int | float | str) else str(level))
