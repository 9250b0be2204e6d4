"""The term algebra: `+ - * / : ^ %in%` and `.`, expanded to a list of terms."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from math import comb
from typing import TypeAlias

from stepwise.errors import StepwiseError
from stepwise.formula.expression import Column, Source
from stepwise.formula.names import Names
from stepwise.formula.tokens import Token, tokenize
from stepwise.formula.translate import translate

MAX_TERMS = 100_000

Term: TypeAlias = tuple[int, ...]  # positions in `Formula.sources`
_Terms: TypeAlias = dict[frozenset[int], Term]  # an ordered set, blind to `b:a` against `a:b`
_OPERATORS = {"+", "-", "*", "/", ":", "^", "**", "%in%", "~"}


@dataclass(frozen=True)
class Formula:
    response: Source
    sources: list[Source]
    terms: list[Term]  # by degree, then in the formula's order, as in R
    offsets: list[Source]
    intercept: bool
    named: set[int]  # the sources that were asked for by name, and not just through `.`


def parse(text: str, names: Names, reserved: Collection[str] = (), pair: bool = False) -> Formula:
    """Expand a formula.

    `.` skips the columns in `reserved`. With `pair`, a left side `a + b` means `cbind(a, b)`,
    as in statsmodels' binomial formulas.
    """
    tokens = tokenize(text)
    tildes = _top_level(tokens, "~", text)
    if len(tildes) != 1 or tildes[0] in (0, len(tokens) - 1):
        raise StepwiseError(f"A formula has the form 'response ~ terms', unlike {text!r}.")
    left, right = tokens[: tildes[0]], tokens[tildes[0] + 1 :]
    left_text = text[left[0].start : left[-1].end]
    if pair and len(plus := _top_level(left, "+", text)) == 1 and names.column(left_text) is None:
        sign = left[plus[0]]
        left_text = f"cbind({text[: sign.start].strip()},{text[sign.end : left[-1].end]})"
    response = translate(left_text, names)

    # `.` must know the offsets' columns, wherever in the formula they stand.
    parser = _Parser(text, right, names, dot=())
    if any(token.text == "offset" for token in right):
        parser.expand()
    skipped = {*reserved, *response.columns, *(c for s in parser.offsets for c in s.columns)}
    parser = _Parser(text, right, names, [name for name in names.columns if name not in skipped])
    terms = sorted(filter(None, parser.expand()), key=len)
    formula = Formula(
        response, parser.sources, terms, parser.offsets, parser.intercept, parser.named
    )
    _refuse_response_as_predictor(formula)
    return formula


def parse_terms(text: str, names: Names) -> list[frozenset[Hashable]]:
    """The terms that an option such as `keep` names, each as the keys of its sources."""
    parser = _Parser(text, tokenize(text), names, dot=())
    terms = parser.expand()
    return [frozenset(parser.sources[at].key for at in term) for term in terms if term]


def _refuse_response_as_predictor(formula: Formula) -> None:
    own = set(formula.response.columns)
    for at in formula.named.intersection(chain.from_iterable(formula.terms)):
        source = formula.sources[at]
        if own and own.issubset(source.columns) and ".shift(" not in source.label:
            raise StepwiseError(
                f"The response {formula.response.label!r} is also among the predictors, "
                f"as {source.label!r}. Remove it from the right side."
            )


def _top_level(tokens: Sequence[Token], symbol: str, text: str) -> list[int]:
    depth, found = 0, []
    for at, token in enumerate(tokens):
        depth += _nesting(token)
        if depth < 0:
            break
        if depth == 0 and token.text == symbol:
            found.append(at)
    if depth:
        raise StepwiseError(f"The brackets do not match in {text!r}.")
    return found


def _nesting(token: Token) -> int:
    return (token.text in ("(", "[", "{")) - (token.text in (")", "]", "}"))


def _limit(size: int) -> None:
    if size > MAX_TERMS:
        raise StepwiseError(
            f"The formula expands to {size:,} terms; the limit is {MAX_TERMS:,}. Select main "
            "effects first, then search the interactions among those."
        )


def _unions(groups: Iterable[Iterable[Term]]) -> _Terms:
    terms: _Terms = {}
    for group in groups:
        term = tuple(dict.fromkeys(chain.from_iterable(group)))
        terms.setdefault(frozenset(term), term)
    return terms


def _interact(left: _Terms, right: _Terms) -> _Terms:
    _limit(len(left) * len(right))
    return _unions((a, b) for a in left.values() for b in right.values())


def _add(terms: _Terms, more: _Terms) -> _Terms:
    for key, term in more.items():
        terms.setdefault(key, term)
    _limit(len(terms))
    return terms


class _Parser:
    """Recursive descent, one method for each of R's levels of precedence."""

    def __init__(self, text: str, tokens: list[Token], names: Names, dot: Sequence[str]) -> None:
        self.text, self.names, self.dot = text, names, dot
        self.tokens = [*tokens, Token("end", "", len(text), len(text))]
        self.at = 0
        self.removing = False
        self.intercept = True
        self.sources: list[Source] = []
        self.offsets: list[Source] = []
        self.named: set[int] = set()
        self._positions: dict[Hashable, int] = {}

    def expand(self) -> list[Term]:
        terms = self._sum()
        if self.tokens[self.at].kind != "end":
            raise self._unexpected()
        return list(terms.values())

    def _take(self, *symbols: str) -> str | None:
        text = self.tokens[self.at].text
        self.at += text in symbols
        return text if text in symbols else None

    def _sum(self) -> _Terms:
        terms: _Terms = {}
        sign = self._take("+", "-") or "+"
        while sign:
            while another := self._take("+", "-"):  # R reads `a + + b` and `a + -1`
                sign = "+" if sign == another else "-"
            if sign == "+":
                _add(terms, self._product())
            else:
                self.removing = not self.removing
                for key in self._product():
                    terms.pop(key, None)
                self.removing = not self.removing
            sign = self._take("+", "-") or ""
        return terms

    def _product(self) -> _Terms:
        terms = self._within()
        while operator := self._take("*", "/"):
            right = self._within()
            if operator == "*":
                crossed = _interact(terms, right)
                terms = _add(_add(terms, right), crossed)
            else:
                terms = _add(terms, _interact(_unions([terms.values()]), right))
        return terms

    def _within(self) -> _Terms:
        terms = self._interaction()
        while self._take("%in%"):
            terms = _interact(terms, _unions([self._interaction().values()]))
        return terms

    def _interaction(self) -> _Terms:
        terms = self._power()
        while self._take(":"):
            terms = _interact(terms, self._power())
        return terms

    def _power(self) -> _Terms:
        terms = self._operand()
        while self._take("^", "**"):
            exponent = self.tokens[self.at].text
            if not exponent.isdecimal() or int(exponent) < 1:
                raise StepwiseError(
                    f"Outside I(), ^ crosses terms and needs a whole number, not {exponent!r}. "
                    "For a power, write I(x^0.5)."
                )
            self.at += 1
            sizes = range(1, min(int(exponent), len(terms)) + 1)
            _limit(sum(comb(len(terms), size) for size in sizes[:12]))
            terms = _unions(chain(*(combinations(terms.values(), size) for size in sizes)))
        return terms

    def _operand(self) -> _Terms:
        if self._take("("):
            terms = self._sum()
            if not self._take(")"):
                raise self._unexpected()
            return terms
        tokens = self._atom()
        text = self.text[tokens[0].start : tokens[-1].end]
        if text == ".":
            positions = [self._position(Column(name)) for name in self.dot]
            return {frozenset((at,)): (at,) for at in positions}
        if text in ("0", "1"):
            self.intercept = (text == "1") != self.removing
            return {frozenset(): ()} if text == "1" else {}
        if [token.text for token in tokens[:2]] == ["offset", "("] and tokens[-1].text == ")":
            if self.removing or len(tokens) == 3:
                raise StepwiseError(f"Cannot use {text} here: add an offset with +.")
            self.offsets.append(translate(self.text[tokens[2].start : tokens[-2].end], self.names))
            return {}
        bars = _top_level(tokens, "|", text)
        if bars and not any(token.text in ("<", ">", "==", "<=", ">=") for token in tokens):
            raise StepwiseError(f"Random effects and parts after | are not supported: {text!r}.")
        at = self._position(translate(text, self.names))
        if not self.removing:
            self.named.add(at)
        return {frozenset((at,)): (at,)}

    def _atom(self) -> list[Token]:
        """The tokens up to the next operator outside brackets."""
        start, depth = self.at, 0
        while (token := self.tokens[self.at]).kind != "end":
            depth += _nesting(token)
            if depth < 0 or (depth == 0 and token.text in _OPERATORS):
                break
            self.at += 1
        if self.at == start:
            raise self._unexpected()
        return self.tokens[start : self.at]

    def _position(self, source: Source) -> int:
        at = self._positions.setdefault(source.key, len(self.sources))
        if at == len(self.sources):
            self.sources.append(source)
        return at

    def _unexpected(self) -> StepwiseError:
        token = self.tokens[self.at]
        place = f"{token.text!r} at character {token.start + 1}" if token.text else "the end"
        return StepwiseError(f"Cannot read {self.text!r}: a term is missing or astray at {place}.")
