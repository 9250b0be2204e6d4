"""The sources of a model's values: a plain column, or an expression of columns."""

import re
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from stepwise.errors import StepwiseError
from stepwise.formula import python
from stepwise.formula.evaluation import Evaluation, Learning
from stepwise.formula.functions import FUNCTIONS
from stepwise.formula.inputs import Input
from stepwise.formula.tokens import quote
from stepwise.formula.tree import (
    Call,
    Literal,
    Name,
    Node,
    Python,
    Variable,
    children,
    powers,
    spell,
    walk,
)
from stepwise.formula.vectors import Foreign, Vector, length

_OF_LABELS = ("C", "factor", "as.factor", "ordered", "relevel", "interaction", "as.character")


class Column(NamedTuple):
    label: str

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.label,)

    @property
    def key(self) -> Hashable:
        return self.label

    @property
    def spelling(self) -> str:
        return quote(self.label)

    @property
    def powers(self) -> Mapping[str, int] | None:
        return {self.label: 1}

    @property
    def learns(self) -> bool:
        return False

    @property
    def looks_across_rows(self) -> bool:
        return False


class Expression:
    """A tree over the data's columns, and the outside objects in `namespace`.

    `learn` leaves in `learned` the tree that other rows are computed with.
    """

    def __init__(self, text: str, tree: Node, namespace: dict[str, Foreign]) -> None:
        self.label, self.spelling = re.sub(r"\s*\n\s*", " ", text), text
        self.tree = tree
        self.namespace = {n.name: namespace[n.name] for n in walk(tree) if isinstance(n, Name)}
        self.columns = tuple(dict.fromkeys(n.name for n in walk(tree) if isinstance(n, Variable)))
        # Equal for spellings that differ in spacing, quoting, `^`, `np.` or `factor` for `C`.
        self.key: Hashable = (re.sub(r"(?<![\w`.])(as\.)?factor\(", "C(", spell(tree)),)
        self.learned = tree
        self.inputs: dict[str, Input] = {}
        self.learns = False  # whether `learned` holds knots, a mean or the like
        # Set where the values mean something else on other rows: a hash of the training rows.
        self.context: int | None = None

    @property
    def powers(self) -> Mapping[str, int] | None:
        """Each column's exponent in a term such as `I(x^2 * z)`, or else None."""
        return powers(self.learned)

    @property
    def labels(self) -> set[str]:
        """The columns that it makes factors of, as they stand."""
        calls = (n for n in walk(self.tree) if isinstance(n, Call) and n.function in _OF_LABELS)
        return {arg.name for call in calls for arg in call.args if isinstance(arg, Variable)}

    @property
    def reads_along_rows(self) -> bool:
        """Whether it reads other rows on purpose, as a lag does."""
        return any(
            FUNCTIONS[node.function].reads == "along"
            if isinstance(node, Call)
            else isinstance(node, Python) and python.reads_along(node)
            for node in walk(self.learned)
        )

    @property
    def looks_across_rows(self) -> bool:
        """Whether a row's value depends on the rows that come with it."""
        return self.context is not None or self.reads_along_rows

    @property
    def asks_for_gaps(self) -> bool:
        """Whether it makes gaps on purpose, as a lag or `ifelse(x < 0, NA, x)` does."""
        return self.reads_along_rows or any(map(_makes_gaps, walk(self.learned)))

    def learn(self, columns: Mapping[str, Vector], n_rows: int) -> Vector:
        learning = Learning(columns, self.namespace, n_rows)
        with self._computing():
            tree = learning.learn(self.tree)
            values = self._by_row(learning.value(tree), n_rows)
            learning.check_lengths((tree,), [values])
        self.learned, self.learns, self.namespace = tree, learning.from_rows, learning.namespace
        with_levels = any(isinstance(node, Python) for node in walk(tree))
        self.inputs = {name: Input.of(x, with_levels) for name, x in columns.items()}
        self.context = _hash(columns) if learning.is_bound else None
        return values

    def evaluate(self, columns: Mapping[str, Vector], n_rows: int) -> Vector:
        if not self.columns:
            raise StepwiseError(f"{self.label} names no column, so new rows have no value of it.")
        if self.context is not None and self.context != _hash(columns):
            raise StepwiseError(
                f"{self.label} looks across rows, so on other rows it would mean something "
                "else. Compute it as a column first, or use scale(), center(), cut() or factor()."
            )
        with self._computing():
            typed = {name: kind.conform(columns[name], name) for name, kind in self.inputs.items()}
            return self._by_row(Evaluation(typed, self.namespace).value(self.learned), n_rows)

    def _by_row(self, values: Vector, n_rows: int) -> Vector:
        if length(values) != n_rows:
            raise ValueError("it must give one value for each row")
        return values

    @contextmanager
    def _computing(self) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):
                yield
        except Exception as error:
            raise StepwiseError(
                f"Cannot compute {self.label}: {str(error).rstrip('.')}."
            ) from error

    # The caller's functions may be lambdas or live in `__main__`, which plain pickle cannot carry.
    def __getstate__(self) -> bytes:
        import cloudpickle

        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        import pickle

        vars(self).update(pickle.loads(state))


Source: TypeAlias = Column | Expression


def _makes_gaps(node: Node) -> bool:
    if isinstance(node, Python):
        return any(step.name in ("mask", "where", "replace") for step in node.steps) or any(
            isinstance(part, Name) and re.search(r"\b(nan|NA|None)\b", part.name)  # in a lambda
            for part in children(node)
        )
    values = [part.value for part in getattr(node, "args", ()) if isinstance(part, Literal)]
    return any(pd.isna(value) is True for value in values)


def _hash(columns: Mapping[str, Vector]) -> int:
    frames = (pd.DataFrame(python.to_python(x, False)) for x in columns.values())
    return hash(tuple(int(pd.util.hash_pandas_object(f).to_numpy().sum()) for f in frames))
