"""From the `family` and `link` options to a `Family`."""

from typing import Any

from stepwise.errors import StepwiseError, choose
from stepwise.families import distributions, links
from stepwise.families.distributions import Binomial, Gamma, Gaussian, NegativeBinomial, Poisson
from stepwise.families.family import Family

FAMILIES: dict[str, type[Family]] = {
    "gaussian": Gaussian,
    "binomial": Binomial,
    "poisson": Poisson,
    "negbin": NegativeBinomial,
    "gamma": Gamma,
    "quasibinomial": Binomial,
    "quasipoisson": Poisson,
}


def resolve(family: Any, link: Any = None) -> Family:
    if not isinstance(family, str):
        return _from_statsmodels(family, link)
    name = choose("family", family, FAMILIES)
    kind = FAMILIES[name]
    link = kind.links[0] if link is None else choose(f"For {name}, link", link, kind.links)
    return kind(links.LINKS[link], quasi=name.startswith("quasi"))


def _from_statsmodels(family: Any, link_name: Any) -> Family:
    from statsmodels.genmod import families

    if isinstance(family, type) and issubclass(family, families.Family):
        family = family()
    if not isinstance(family, families.Family):
        raise StepwiseError(
            f"family must be a statsmodels family or one of {', '.join(FAMILIES)}, not {family!r}."
        )
    if link_name is not None:
        raise StepwiseError("A statsmodels family carries its own link: leave out link=.")
    ours = {link.statsmodels_name: link for link in links.LINKS.values()}
    link = ours.get(type(family.link).__name__) or links.Borrowed(family.link)
    if type(family) is families.NegativeBinomial:
        return NegativeBinomial(link, theta=1 / family.alpha, free=False)
    if kind := FAMILIES.get(type(family).__name__.lower()):
        return kind(link)
    return distributions.Borrowed(link, source=family)
