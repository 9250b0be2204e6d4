"""Which columns each term owns, what they are called, and how to compute them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import product
from math import prod
from types import SimpleNamespace
from typing import TypeAlias

import numpy as np

from stepwise.arrays import Floats, Ints
from stepwise.data import products
from stepwise.data.precision import DOUBLE_PRECISION
from stepwise.data.variables import Factor, Number, Variable
from stepwise.formula.algebra import Term
from stepwise.formula.expression import Column
from stepwise.formula.tokens import backtick

# A product of variables, each with whether it keeps all its levels. Most terms have one.
Piece: TypeAlias = tuple[tuple[int, bool], ...]
Encoded: TypeAlias = dict[int, np.ndarray]  # by variable, from `Variable.encode`
Selection: TypeAlias = slice | Ints  # of rows

INTERCEPT = "Intercept"
_SHORT_ROWS = 1500
BLOCK_ROWS = 8192  # small enough for the processor's cache, large enough to hide Python


class Layout:
    """Column 0 is all ones, with or without an intercept. The terms' columns follow in order.

    A term's coding depends on its company. For the search, a term counts only on its own
    margins, which marginality guarantees, so any legal model is the union of its terms' columns.
    With `only`, just those terms get columns, coded as in a refit of that one model.
    """

    def __init__(
        self,
        variables: dict[int, Variable],
        terms: list[Term],
        intercept: bool,
        only: Sequence[int] | None = None,
    ) -> None:
        self.variables, self.terms, self.intercept = variables, terms, intercept
        self.factors = {at: v for at, v in variables.items() if type(v) is Factor}
        self._numbers = {at: v for at, v in variables.items() if type(v) is Number}
        self.has_all_margins = True  # if so, every model keeps this coding
        self._only = only
        self._place(only)

    @classmethod
    def coded(
        cls,
        variables: dict[int, Variable],
        terms: list[Term],
        intercept: bool,
        pieces: list[list[Piece]],
    ) -> "Layout":
        """With each term's coding given, and not worked out."""
        layout = cls(variables, terms, intercept, only=())
        layout.pieces = pieces
        layout._place([at for at, own in enumerate(pieces) if own])
        return layout

    def _place(self, only: Sequence[int] | None) -> None:
        # The variable that is the term's one column as it stands, or -1.
        single = {at for at, number in self._numbers.items() if len(number.suffixes) == 1}
        self._plain = [t[0] if len(t) == 1 and t[0] in single else -1 for t in self.terms]
        if only is not None:
            chosen = set(only)
            self._plain = [plain if at in chosen else -1 for at, plain in enumerate(self._plain)]
        self.is_simple = -1 not in self._plain  # every term is one plain column
        self.widths = np.ones(len(self.terms), int)
        for at, plain in enumerate(() if self.is_simple else self._plain):
            if plain < 0:
                self.widths[at] = sum(prod(map(len, self._suffixes(p))) for p in self.pieces[at])
        self.starts = self.widths.cumsum() - self.widths + 1
        self.size = 1 + int(self.widths.sum())

    @cached_property
    def pieces(self) -> list[list[Piece]]:
        if self._only is None:
            return self._code(range(len(self.terms)), as_one_model=False)
        return self._code(self._only, as_one_model=True)

    @cached_property
    def owners(self) -> Ints:
        """(columns,) the term of each column; -1 for column 0."""
        return np.append(-1, np.repeat(np.arange(len(self.terms)), self.widths))

    @cached_property
    def centres(self) -> Floats:
        """(columns,) what `fill` subtracts, so that a large mean costs no digits."""
        centres, numbers = np.zeros(self.size), self._numbers
        if not self.intercept:
            return centres
        if self.is_simple:
            centres[1:] = [numbers[plain].centre for plain in self._plain]
            return centres
        for term, start in enumerate(self.starts.tolist()):
            if (plain := self._plain[term]) >= 0:
                centres[start] = numbers[plain].centre
            elif self.pieces[term] and self.factors.keys().isdisjoint(self.terms[term]):
                parts = [np.reshape(numbers[at].centre, (-1, 1)) for at in self.terms[term]]
                centre = products.multiply(parts)[:, 0]
                centres[start : start + len(centre)] = centre
        return centres

    @cached_property
    def precisions(self) -> Floats:
        """(columns,) the relative error of each column's values."""
        precisions = np.full(self.size, DOUBLE_PRECISION)
        rough = {
            at: v.precision for at, v in self._numbers.items() if v.precision > DOUBLE_PRECISION
        }
        for at, term in enumerate(self.terms if rough else ()):
            precisions[self.columns([at])] = max(rough.get(v, DOUBLE_PRECISION) for v in term)
        return precisions

    @cached_property
    def labels(self) -> list[str]:
        """The terms' names. Where a column's name is another term's too, it takes backticks."""
        names = {at: variable.source.label for at, variable in self.variables.items()}
        labels = [
            names[t[0]] if len(t) == 1 else ":".join(map(names.__getitem__, t)) for t in self.terms
        ]
        if len(set(labels)) < len(labels):
            times = Counter(labels)
            return [self.spelling(at) if times[x] > 1 else x for at, x in enumerate(labels)]
        return labels

    def spelling(self, term: int) -> str:
        return ":".join(self.variables[at].source.spelling for at in self.terms[term])

    def key(self, term: int) -> frozenset[Hashable]:
        return frozenset(self.variables[at].source.key for at in self.terms[term])

    def columns(self, terms: Iterable[int], intercept: bool = False) -> Ints:
        columns = [0] if intercept and self.intercept else []
        if self.is_simple:
            return np.array([-1] * len(columns) + list(terms), int) + 1
        for term in terms:
            start = self.starts.item(term)
            columns += range(start, start + self.widths.item(term))
        return np.array(columns, int)

    def column_names(self, terms: Iterable[int]) -> list[str]:
        """Names as patsy gives them, for `columns(terms, intercept=True)`."""
        names, terms = [INTERCEPT] if self.intercept else [], list(terms)
        for term in terms:
            if (plain := self._plain[term]) >= 0:  # no need to work out every term's coding
                stem = self._stem(plain, self.labels[term])
                names.append(stem + self._numbers[plain].suffixes[0])
                continue
            for piece in self.pieces[term]:
                stems = [self._stem(at, self.labels[term]) for at, _ in piece]
                for suffixes in product(*self._suffixes(piece)[::-1]):
                    names.append(":".join(map(str.__add__, stems, suffixes[::-1])))
        if len(set(names)) < len(names):  # a column is named like a factor's dummy
            times, owners = Counter(names), self.owners[self.columns(terms, intercept=True)]
            pairs = zip(names, owners.tolist(), strict=True)
            return [
                self.spelling(t) if times[x] > 1 and self._plain[t] >= 0 else x for x, t in pairs
            ]
        return names

    def fill(
        self,
        out: Floats,
        terms: Iterable[int],
        values: Encoded,
        rows: Selection,
        centre: bool = True,
    ) -> None:
        """Write the terms' columns for `rows` into `out`, (columns, rows)."""
        centres, at = self.centres if centre else np.zeros(self.size), 0
        if self.is_simple and 0 < out.shape[1] <= _SHORT_ROWS and len(out):
            # On short columns a call for each would cost more than a second sweep.
            terms = list(terms)
            np.concatenate([values[self._plain[term]][None, rows] for term in terms], out=out)
            out -= centres[1:][terms, None]
            return
        for term in terms:
            column = self.starts.item(term)
            if (plain := self._plain[term]) >= 0:
                np.subtract(values[plain][rows], centres.item(column), out[at])
                at += 1
                continue
            for piece in self.pieces[term]:
                block = products.multiply([p.expand() for p in self._parts(piece, values, rows)])
                shift = centres[column : column + len(block), None]
                np.subtract(block, shift, out=out[at : at + len(block)])
                at, column = at + len(block), column + len(block)

    def predict(self, columns: Ints, beta: Floats, values: Encoded, rows: Selection) -> Floats:
        """`beta @ x`, for coefficients (k,) or (outcomes, k) on the centred `columns`.

        A factor's effects are looked up, so that no number of levels makes a dense matrix.
        A slice of `rows` must state its end.
        """
        coefficients = np.zeros((len(np.atleast_2d(beta)), self.size))
        coefficients[:, columns] = beta
        positions = range(rows.start or 0, rows.stop) if isinstance(rows, slice) else rows
        total = np.repeat(coefficients[:, :1], len(positions), axis=1)
        terms = np.unique(self.owners[columns[columns > 0]]).tolist()
        dense = [term for term in terms if self.factors.keys().isdisjoint(self.terms[term])]
        slopes = coefficients[:, self.columns(dense)]
        for start in range(0, len(positions) if dense else 0, BLOCK_ROWS):
            part = positions[start : start + BLOCK_ROWS]
            x = np.empty((slopes.shape[1], len(part)))
            self.fill(
                x, dense, values, slice(part[0], part[-1] + 1) if isinstance(part, range) else part
            )
            total[:, start : start + BLOCK_ROWS] += slopes @ x
        for term in sorted(set(terms).difference(dense)):
            for own, parts in self._products(term, values, rows):
                total += products.look_up(parts, coefficients[:, own])
        return total if np.ndim(beta) > 1 else total[0]

    def is_sparse(self, term: int) -> bool:
        """Whether the term has factors, all coded by indicators."""
        used = [
            (at, full) for piece in self.pieces[term] for at, full in piece if at in self.factors
        ]
        return bool(used) and all(
            self.factors[at].codings[full].matrix is None for at, full in used
        )

    def cells(self, term: int, values: Encoded, rows: Selection) -> list[products.Cells]:
        """A sparse term's columns, in sets within which no row has two values but zero."""
        n_rows = len(values[self.terms[term][0]][..., rows].T)
        found = self._products(term, values, rows)
        return [cells for own, parts in found for cells in products.cells(parts, own, n_rows)]

    def without(self, terms: Iterable[int]) -> "Layout":
        """The same terms, coded alike, except that these own no columns."""
        gone = set(terms)
        pieces = [[] if at in gone else own for at, own in enumerate(self.pieces)]
        layout = Layout.coded(self.variables, self.terms, self.intercept, pieces)
        layout.has_all_margins = self.has_all_margins
        return layout

    def _products(
        self, term: int, values: Encoded, rows: Selection
    ) -> Iterator[tuple[Ints, list[products.Part]]]:
        """For each of the term's pieces, its columns and the parts that multiply to them."""
        start = self.starts.item(term)
        for piece in self.pieces[term]:
            width = prod(map(len, self._suffixes(piece)))
            yield np.arange(start, start + width), self._parts(piece, values, rows)
            start += width

    def _parts(self, piece: Piece, values: Encoded, rows: Selection) -> list[products.Part]:
        return [
            products.Part(self.factors.get(at), full, values[at][..., rows]) for at, full in piece
        ]

    def _suffixes(self, piece: Piece) -> list[tuple[str, ...]]:
        variables = [(self.variables[at], full) for at, full in piece]
        return [
            variable.codings[full].suffixes if isinstance(variable, Factor) else variable.suffixes
            for variable, full in variables
        ]

    def _stem(self, at: int, term_label: str) -> str:
        source = self.variables[at].source
        is_quoted = term_label[:1] == "`" and term_label == backtick(source.label)
        is_ambiguous = is_quoted or source.label in (INTERCEPT, "")
        return backtick(source.label) if is_ambiguous and type(source) is Column else source.label

    def _code(self, chosen: Sequence[int], as_one_model: bool) -> list[list[Piece]]:
        pieces: list[list[Piece]] = [[] for _ in self.terms]
        earlier: dict[frozenset[int], None] = {frozenset(): None} if self.intercept else {}
        for at in sorted(chosen, key=lambda at: len(self.terms[at])) if as_one_model else chosen:
            term = self.terms[at]
            pieces[at] = [tuple([(variable, False) for variable in term])]
            if not self.factors:
                continue
            members = frozenset(term)
            if any(members - {factor} not in earlier for factor in members & self.factors.keys()):
                self.has_all_margins = False
                company = [other for other in earlier if as_one_model or other < members]
                pieces[at] = self._code_with_patsy(term, company)
            earlier[members] = None
        return pieces

    def _code_with_patsy(self, term: Term, company: list[frozenset[int]]) -> list[Piece]:
        """patsy's rule for the columns that a term must add when some margins are absent."""
        from patsy.redundancy import pick_contrasts_for_term

        factors = self.factors.keys()
        numbers = set(term) - factors
        covered: set[object] = set()
        for other in [*(other for other in company if other - factors == numbers), term]:
            codings = pick_contrasts_for_term(SimpleNamespace(factors=other), numbers, covered)
        return [
            tuple((at, coding.get(at, False)) for at in term if at in numbers or at in coding)
            for coding in codings
        ]
