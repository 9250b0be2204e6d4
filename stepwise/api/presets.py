"""The `preset` option: which of a package's procedures selects this model."""

from stepwise.api.kinds import KINDS
from stepwise.errors import StepwiseError, choose
from stepwise.families import registry
from stepwise.formula.algebra import specials
from stepwise.phrases import listing
from stepwise.selection.options import Options
from stepwise.selection.presets import procedures

PRESETS: dict[str, dict[str, type[procedures.Procedure]]] = {
    "sas": {
        "linear": procedures.SASReg,
        **dict.fromkeys(["logistic", "binomial", "ordinal", "multinomial"], procedures.SASLogistic),
        "cox": procedures.SASPhreg,
    },
    "spss": {
        "linear": procedures.SPSSRegression,
        "logistic": procedures.SPSSLogistic,
        "multinomial": procedures.SPSSNomreg,
        "cox": procedures.SPSSCoxreg,
    },
    "stata": dict.fromkeys(
        ["linear", "logistic", "binomial", "generalised linear", "ordinal", "cox"], procedures.Stata
    ),
}


def procedure(formula: str, options: Options) -> type[procedures.Procedure] | None:
    if options.preset is None:
        return None
    preset, model = choose("preset", options.preset, PRESETS), _model(formula, options)
    if model not in PRESETS[preset]:
        raise StepwiseError(
            f"preset={preset!r} has no procedure for {model} models, only for these: "
            f"{listing(PRESETS[preset])}. Use criterion='pvalue', with p_enter, p_remove and test."
        )
    return PRESETS[preset][model]


def with_preset_ties(formula: str, options: Options) -> Options:
    """All three packages use Breslow's approximation."""
    applies = options.preset is not None and "Surv" in specials(formula)
    return options.but(ties=options.ties or "breslow") if applies else options


def _model(formula: str, options: Options) -> str:
    named = {"absorbed": "fixed-effects", "random": "mixed", "Surv": "cox"}
    if parts := [name for part, name in named.items() if part in specials(formula)]:
        return parts[0]
    if options.estimator is not None:
        return "scikit-learn"
    if (name := str(options.family).strip().lower()) in KINDS:
        return name
    family = registry.resolve(options.family or "gaussian", options.link, options.power)
    if family.name == "binomial":
        return "logistic" if family.link.name == "logit" else "binomial"
    return "linear" if family.least_squares else "generalised linear"
