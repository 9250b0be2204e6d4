"""Each package's procedures: their thresholds, tests and order of moves, from their manuals."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from stepwise.errors import StepwiseError
from stepwise.inference.tests import LikelihoodRatio, Score, Test, Tests, Wald
from stepwise.models.estimates import Covariance
from stepwise.models.kind import Kind
from stepwise.models.moves import Candidates
from stepwise.selection.criteria.base import Round
from stepwise.selection.criteria.pvalue import PValue
from stepwise.selection.options import Options
from stepwise.selection.presets.conditional import Conditional


class Procedure(PValue):
    source: ClassVar[str]
    to_enter: ClassVar[Mapping[str, float]] = {}  # by direction
    to_stay: ClassVar[Mapping[str, float]] = {}
    own_tests: ClassVar[tuple[type[Test], type[Test]]] = (LikelihoodRatio, LikelihoodRatio)

    @classmethod
    def thresholds(cls, options: Options) -> tuple[float, float]:
        """Neither stands in for the other, as they do without a preset."""
        direction = options.direction
        enter = options.p_enter or cls.to_enter.get(direction)
        remove = options.p_remove or cls.to_stay.get(direction)
        if direction != "both":
            used, unused = (enter, remove) if direction == "forward" else (remove, enter)
            if unused and unused != used:
                raise cls.unused_threshold(options)
            enter = remove = used
        if not (enter and remove):
            needed = {"forward": "p_enter", "backward": "p_remove"}
            raise StepwiseError(
                f"{cls.source} has no default thresholds: direction={direction!r} needs "
                f"{needed.get(direction, 'p_enter and p_remove')}."
            )
        return enter, remove

    @classmethod
    def tests_for(cls, options: Options, kind: Kind, covariance: Covariance) -> Tests:
        only_wald = not covariance.is_classical or kind.default_test == "wald"  # imputed data
        if options.test is not None or only_wald:
            return super().tests_for(options, kind, covariance)
        tests = Tests(*(test(covariance) for test in cls.own_tests))
        for test in tests:
            kind.require(test.name, f"The {test.label(kind)} test of {cls.source}")
        return tests

    def method(self) -> str:
        return f"{super().method()}, following {self.source}"


class SASReg(Procedure):
    source = "SAS's PROC REG"
    to_enter = {"forward": 0.5, "both": 0.15}
    to_stay = {"backward": 0.1, "both": 0.15}
    allows_cycles = True

    def may_revisit(self, is_removal: bool, has_revisited: bool) -> bool:
        """A term that has just entered and fails to stay is removed before the search ends."""
        return is_removal and not has_revisited


class SASLogistic(SASReg):
    source = "SAS's PROC LOGISTIC"
    to_enter = {"forward": 0.05, "both": 0.05}
    to_stay = {"backward": 0.05, "both": 0.05}
    own_tests = (Score, Wald)


class SASPhreg(SASLogistic):
    source = "SAS's PROC PHREG"


class SPSSRegression(Procedure):
    source = "SPSS's REGRESSION"
    to_enter = {"forward": 0.05, "both": 0.05}
    to_stay = {"backward": 0.1, "both": 0.1}


class SPSSNomreg(SPSSRegression):
    source = "SPSS's NOMREG"


class SPSSLogistic(SPSSRegression):
    source = "SPSS's LOGISTIC REGRESSION"
    own_tests = (Score, Conditional)


class SPSSCoxreg(SPSSLogistic):
    source = "SPSS's COXREG"


class Stata(Procedure):
    source = "Stata's stepwise"
    own_tests = (Wald, Wald)

    def rounds(self, table: Candidates, history: Sequence[int]) -> list[Round]:
        """Entries and removals take turns."""
        rounds = super().rounds(table, history)
        has_just_removed = bool(history) and history[-1] not in table.fit.terms
        return rounds[::-1] if has_just_removed else rounds
