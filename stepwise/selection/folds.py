"""From `cv`, `groups` and `random_state` to splits and resamples of any set of rows."""

import copy
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from numbers import Integral
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from stepwise.arrays import Ints
from stepwise.data.blocks import Block
from stepwise.data.counts import MAX_UNITS, Counts
from stepwise.data.groupings import nests
from stepwise.data.rows import Measure, Rows, Split, Subset
from stepwise.data.units import Units, deal, deal_groups
from stepwise.errors import StepwiseError

DEFAULT_FOLDS = 5
_TOO_FEW_GROUPS = "Cross-validation needs at least two groups, and three when it is nested."


@runtime_checkable
class Splitter(Protocol):
    """As in scikit-learn."""

    def split(self, x: object, y: object, groups: object) -> Iterable[tuple[Ints, Ints]]: ...


class Folds:
    """`cv` ends up as None, a number, "loo", a splitter, or a list of splits of the sample.

    The rows of one of `groups` stay together. So do those of a random effect's group, except
    under a splitter or a list of splits.
    """

    def __init__(self, cv: object, seed: int, rows: Rows) -> None:
        self.seed, self.cv = seed, _understood(cv, rows)
        self._first: tuple[Rows, list[Split]] | None = None
        self.grouped_by: str | None = None  # the groups' name
        self._groups: Measure | None = None
        if "groups" in rows.design.extras:
            self.grouped_by, self._groups = rows.design.extras["groups"].label, _groups
        elif self.is_shuffled or self.cv == "loo":
            self._follow_random_effect(rows)
        if self.is_grouped or (isinstance(self.cv, int) and self.cv > rows.n):
            self._require_enough(rows)
        if not self.is_shuffled and self.cv != "loo":
            # Faults show now, and an unseeded splitter gives the same folds from here on.
            self._first = rows, self.splits(rows)

    def for_predictions(self, rows: Rows) -> "Folds":
        """An absorbed effect can be predicted only from other rows of its level. So where the
        groups hold whole levels, folds that judge predictions deal single rows."""
        is_absorbed = any(grouping.role == "absorbed" for grouping in rows.design.groupings)
        if not (is_absorbed and self.is_grouped and self.is_shuffled):
            return self
        from stepwise.models.absorbed.groups import nested_groupings

        if not nested_groupings(rows):
            return self
        folds = copy.copy(self)
        folds.grouped_by, folds._groups = None, None
        return folds

    @property
    def is_grouped(self) -> bool:
        return self._groups is not None

    @property
    def is_default(self) -> bool:
        """Whether the call said nothing about folds or groups."""
        return self.cv is None and not self.is_grouped

    def may_chain(self, rows: Rows) -> bool:
        """Whether ordered rows decide the folds. With a second absorbed factor, such as the year,
        a later fold's levels would have no effects."""
        design = rows.design
        return self.is_default and "groups" not in design.extras and len(design.groupings) < 2

    @property
    def is_shuffled(self) -> bool:
        """Whether another seed would give other folds."""
        return self.cv is None or isinstance(self.cv, int)

    @property
    def leaves_one_out(self) -> bool:
        return self.cv == "loo" and not self.is_grouped

    def splits(self, rows: Rows, default: int = DEFAULT_FOLDS, shuffle: int = 0) -> list[Split]:
        if self._first is not None and self._first[0] is rows:
            return self._first[1]
        if self.cv is None or isinstance(self.cv, int):
            return self.shuffled(rows, self.cv or default, shuffle)
        if isinstance(self.cv, str):
            rows.whole('cv="loo"')
            units = self._units(rows)
            labels = np.arange(len(units)) if units.groups is None else units.groups
            return units.folds(labels)
        if isinstance(self.cv, list):
            splits = _restrict(self.cv, rows)
            _refuse_divided_groups(splits, self._group_codes(rows) if self.is_grouped else None)
            return list(splits) or self.shuffled(rows, default, shuffle)
        return self._split_with(self.cv, rows)

    def shuffled(self, rows: Rows, n_folds: int, shuffle: int = 0) -> list[Split]:
        """Random folds, stratified and grouped where it matters."""
        seed = (self.seed + shuffle) % 2**32
        if (counts := self._counts(rows)) is not None and counts.total > MAX_UNITS:
            tests = counts.deal(n_folds, np.random.default_rng(seed))
            return [(Counts(counts.table - test.table), test) for test in tests]
        units, random = self._units(rows), np.random.RandomState(seed)
        n_folds = min(n_folds, units.n_groups)
        if n_folds < 2:
            raise StepwiseError(_TOO_FEW_GROUPS)
        classes = units.classes
        if classes is not None and np.unique(classes, return_counts=True)[1].min() < n_folds:
            classes = None  # stratifying needs every class in every fold
        if units.groups is None:
            return units.folds(deal(len(units), classes, n_folds, random))
        return units.folds(deal_groups(units.groups, classes, n_folds, random))

    def random_splits(self, rows: Rows, n_splits: int) -> list[Split]:
        """Independent splits that each hold out about a fifth of the rows."""
        return [self.shuffled(rows, 5, shuffle)[0] for shuffle in range(n_splits)]

    def forward(self, rows: Rows, n_folds: int) -> list[Split]:
        """Each fold trains on the rows before it. The first third is never held out."""
        ends = np.linspace(max(rows.n // 3, 2), rows.n, n_folds + 1).round().astype(int)
        return _in_time(rows, pairwise(np.unique(ends)))

    def rolling_splits(self, rows: Rows, n_splits: int) -> list[Split]:
        """As `random_splits`, for a series: each holds out the fifth after its training rows."""
        fifth = max(rows.n // 5, 1)
        starts = np.linspace(max(rows.n // 3, 2), rows.n - fifth, n_splits).round().astype(int)
        return _in_time(rows, zip(starts, starts + fifth, strict=True))

    def bootstrap(self, rows: Rows, n_resamples: int) -> Iterator[Subset]:
        """Draws with replacement: of groups if there are any, else of rows or counted units."""
        random, counts = np.random.default_rng(self.seed), self._counts(rows)
        if counts is not None:
            return (counts.resample(random) for _ in range(n_resamples))
        groups = np.arange(rows.n) if self._groups is None else self._group_codes(rows)
        size = int(groups.max()) + 1
        draws = (
            np.bincount(random.integers(size, size=size), None, size) for _ in range(n_resamples)
        )
        return (np.repeat(np.arange(rows.n), times[groups]) for times in draws)

    def _counts(self, rows: Rows) -> Counts | None:
        """Where whole groups are held out, no row's count is divided."""
        return None if self.is_grouped else rows.counts

    def _group_codes(self, rows: Rows) -> Ints:
        assert self._groups is not None
        return np.unique(rows.gather(self._groups), return_inverse=True)[1]

    def _units(self, rows: Rows) -> Units:
        # A row that a resample drew twice must not be trained on and then tested on.
        groups = self._group_codes(rows) if self.is_grouped else rows.repeats()
        return Units(rows, self._counts(rows), groups, rows.neutral_order())

    def _split_with(self, splitter: Splitter, rows: Rows) -> list[Split]:
        is_random = hasattr(splitter, "random_state") and getattr(splitter, "shuffle", True)
        groups = None if self._groups is None else rows.gather(self._groups)
        units = Units(rows, self._counts(rows), groups, rows.neutral_order() if is_random else None)
        y = units.responses() if units.classes is None else units.classes
        # scikit-learn's own splitters only count the rows.
        reads_x = rows.in_memory and not type(splitter).__module__.startswith("sklearn.")
        x = units.predictors() if reads_x else np.zeros((len(y), 1))
        try:
            found = splitter.split(x, y, units.groups)
            splits = [(np.asarray(train), np.asarray(test)) for train, test in found]
        except ValueError as error:
            raise StepwiseError(f"{splitter} cannot split {len(y):,} rows: {error}") from error
        _refuse_divided_groups(splits, units.groups)
        return [(units.subset(train), units.subset(test)) for train, test in splits]

    def _require_enough(self, rows: Rows) -> None:
        if self._groups is not None:
            size = len(pd.unique(rows.gather(self._groups)))
        else:
            size = rows.n if rows.counts is None else rows.counts.total
        if size < 2:
            raise StepwiseError(_TOO_FEW_GROUPS)
        if isinstance(self.cv, int) and self.cv > size:
            unit = "groups" if self.is_grouped else "rows"
            raise StepwiseError(f"cv={self.cv} asks for more folds than there are {unit} ({size}).")

    def _follow_random_effect(self, rows: Rows) -> None:
        """Take the first random effect's groups, or those of a later one in which they nest."""
        for at, grouping in enumerate(rows.design.groupings):
            if grouping.role != "random" or len(grouping.levels) < 3:
                continue
            codes = partial(_codes_of, at)
            if self._groups is None or nests(rows.gather(self._groups), rows.gather(codes)):
                self.grouped_by, self._groups = grouping.label, codes


def _understood(cv: object, rows: Rows) -> int | str | Splitter | list[tuple[Ints, Ints]] | None:
    if cv is None:
        return None
    if isinstance(cv, Integral) and int(cv) >= 2:
        return int(cv)
    if type(cv).__name__ == "LeaveOneOut" or (isinstance(cv, str) and cv.lower() == "loo"):
        return "loo"
    if not isinstance(cv, str | bytes):
        if isinstance(cv, Splitter):  # a PredefinedSplit speaks of the frame's own rows
            return (
                _fixed_splits(cv.split(None, None, None), rows) if hasattr(cv, "test_fold") else cv
            )
        if isinstance(cv, Iterable):
            return _fixed_splits(cv, rows)
    raise StepwiseError(
        "cv must be a number of folds (2 or more), 'loo', a scikit-learn splitter or a "
        f"list of (train, test) positions, not {cv!r}."
    )


def _in_time(rows: Rows, spans: Iterable[tuple[int, int]]) -> list[Split]:
    """Each span of rows, with all before it to train on. A panel's series advance side by side."""
    order = np.arange(rows.n)
    if (series := _series(rows)) is not None:
        steps = pd.Series(series).groupby(series).cumcount().to_numpy()
        order = np.argsort(steps / np.bincount(series)[series], kind="stable")
    return [(np.sort(order[:start]), np.sort(order[start:stop])) for start, stop in spans]


def _series(rows: Rows) -> Ints | None:
    """A panel's units: the absorbed factor, or else the finest one by which the rows are sorted."""
    if rows.design.groupings:
        return rows.gather(partial(_codes_of, 0))
    factors = rows.design.layout.factors
    for at in sorted(factors, key=lambda at: -len(factors[at].levels)):
        codes = rows.gather(partial(_levels_of, at)).clip(min=0)
        if 1 < np.count_nonzero(np.diff(codes)) < min(len(factors[at].levels), rows.n / 3):
            return codes
    return None


def _levels_of(factor: int, block: Block) -> Ints:
    return block.sample.values[factor][block.rows]


def _groups(block: Block) -> np.ndarray | None:
    return block.groups


def _codes_of(grouping: int, block: Block) -> Ints:
    return block.group_codes(grouping)


def _refuse_divided_groups(splits: list[tuple[Ints, Ints]], groups: np.ndarray | None) -> None:
    if groups is not None and any(np.isin(groups[b], groups[a]).any() for a, b in splits):
        raise StepwiseError(
            "This cv puts rows of one group on both sides of a split, so groups= would have "
            "no effect. Give a number of folds, or a splitter such as GroupKFold."
        )


def _fixed_splits(splits: Iterable[tuple[Ints, Ints]], rows: Rows) -> list[tuple[Ints, Ints]]:
    """The user's positions are in the frame; ours are among the rows that were kept."""
    sample = rows.whole("A list of splits").sample
    kept = np.full(len(sample.index), -1)
    kept[sample.used] = np.arange(len(sample.y))
    try:
        pairs = [(kept[np.asarray(train)], kept[np.asarray(test)]) for train, test in splits]
    except (IndexError, TypeError, ValueError) as error:
        raise StepwiseError(f"cv must hold (train, test) positions of rows: {error}") from error
    pairs = [(train[train >= 0], test[test >= 0]) for train, test in pairs]
    if not pairs or not all(len(train) and len(test) for train, test in pairs):
        raise StepwiseError("cv has no splits, or one without rows. A generator works only once.")
    return pairs


def _restrict(splits: list[tuple[Ints, Ints]], rows: Rows) -> list[tuple[Ints, Ints]]:
    """Fixed splits, within a training set of an outer split."""
    block = rows.whole("A list of splits")
    if isinstance(own := block.rows, slice):
        return splits
    pairs = [(np.isin(own, a).nonzero()[0], np.isin(own, b).nonzero()[0]) for a, b in splits]
    return [(train, test) for train, test in pairs if len(train) > 1 and len(test)]
