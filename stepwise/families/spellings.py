"""A family as R would write it, such as "binomial(link = 'probit')" or "inverse.gaussian"."""

import re
from functools import lru_cache
from typing import NamedTuple

from stepwise.errors import StepwiseError, choose

_CALL = re.compile(r"(?:\w+::)?([\w. -]+)(?:\((.*)\))?", re.DOTALL)
_NAMES = {
    "negative_binomial": "negbin",
    "negativebinomial": "negbin",
    "inversegaussian": "inverse_gaussian",
}
_ARGUMENTS = {  # in R's order; every other family takes only a link
    "negbin": ("theta", "link"),
    "tweedie": ("var.power", "link.power", "link"),
    "quasi": ("link", "variance"),
}
_POWER_LINKS = {0: "log", 1: "identity", 0.5: "sqrt", -1: "inverse"}
_VARIANCES = {
    "constant": "gaussian",
    "mu(1-mu)": "binomial",
    "mu": "poisson",
    "mu^2": "gamma",
    "mu^3": "inverse_gaussian",
}


class Spelling(NamedTuple):
    name: str
    link: str | None = None
    power: float | None = None
    theta: float | None = None
    quasi: bool = False


@lru_cache(maxsize=64)
def read_spelling(text: str) -> Spelling:
    if not (call := _CALL.fullmatch(text.strip())):
        return Spelling(text)
    name = re.sub(r"[. -]", "_", call[1].strip().lower())
    name = _NAMES.get(name, name)
    given = _arguments(text, re.sub(r"[\s'\"]", "", call[2] or ""), _ARGUMENTS.get(name, ("link",)))
    link = given.get("link")
    if name == "quasi":
        variance = choose("For quasi, variance", given.get("variance", "constant"), _VARIANCES)
        return Spelling(_VARIANCES[variance], link or "identity", quasi=True)
    power, theta, link_power = (
        _number(text, given, key) for key in ("var.power", "theta", "link.power")
    )
    if link_power is None and power is not None and link is None:
        link_power = 1 - power  # as in R's statmod
    if link_power is not None:
        if link is not None or link_power not in _POWER_LINKS:
            raise StepwiseError(
                f"family={text!r} needs one link.power, of 0 (the log link), 1, 0.5 or -1."
            )
        link = _POWER_LINKS[link_power]
    return Spelling(name, link, power, theta)


def _arguments(text: str, inside: str, names: tuple[str, ...]) -> dict[str, str]:
    pairs = [each.rpartition("=")[::2] for each in inside.split(",") if inside]
    given = {name: value for name, value in pairs if name}
    free = [name for name in names if name not in given]
    given |= dict(zip(free, (value for name, value in pairs if not name), strict=False))
    if len(given) < len(pairs) or not set(given) <= set(names):
        raise StepwiseError(f"family={text!r} can take only {' and '.join(names)}, once.")
    return given


def _number(text: str, given: dict[str, str], name: str) -> float | None:
    try:
        return float(given[name]) if name in given else None
    except ValueError as error:
        raise StepwiseError(f"In family={text!r}, {name} must be a number.") from error
