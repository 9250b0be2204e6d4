"""How often `evidence` calls noise real, and how often it finds what is real.

    python benchmarks/evidence.py [--samples N] [WORD ...]

It prints a row of the table in docs/evidence.md for each setting whose name holds one of the words.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

from stepwise import stepwise

REAL = ["x0", "x3", "x6"]


def columns(random, n, p, neighbours=0.0):
    x = random.standard_normal((p, n))
    for at in range(1, p if neighbours else 0):
        x[at] = neighbours * x[at - 1] + (1 - neighbours**2) ** 0.5 * x[at]
    return pd.DataFrame(x.T, columns=[f"x{at}" for at in range(p)])


def signal(frame, effect):
    return effect * frame[REAL].to_numpy().sum(axis=1)


def respond(random, eta, family):
    n = len(eta)
    draws = {
        "gaussian": lambda: eta + random.standard_normal(n),
        "binomial": lambda: (eta + random.logistic(size=n) > 0).astype(int),
        "poisson": lambda: random.poisson(np.exp(eta)),
        "negbin": lambda: random.poisson(np.exp(eta) * random.gamma(2, 0.5, n)),
        "gamma": lambda: np.exp(eta) * random.gamma(3, 1 / 3, n),
        "inverse_gaussian": lambda: random.wald(np.exp(eta), 5),
        "tweedie": lambda: random.gamma(random.poisson(2 * np.exp(eta / 2)), np.exp(eta / 2) / 2),
        "ordinal": lambda: np.digitize(eta + random.logistic(size=n), [-1, 0, 1.5]),
        "multinomial": lambda: (np.outer(eta, [0, 1, -1]) + random.gumbel(size=(n, 3))).argmax(1),
    }
    return draws[family]()


def plain(n, p, effect, family="gaussian", shift=0.0, neighbours=0.0, truth=None, **options):
    def draw(random):
        frame = columns(random, n, p, neighbours)
        frame["y"] = respond(random, shift + signal(frame, effect), truth or family)
        return "y ~ .", frame, {"family": family, **options}

    return draw


def factors(n, effect, family="gaussian", shift=0.0):
    """Eight noise factors, each with a rare level."""

    def draw(random):
        formula, frame, options = plain(n, 7, effect, family, shift)(random)
        for at in range(8):
            frame[f"f{at}"] = random.choice([*"abcd"], n, p=[0.5, 0.3, 0.17, 0.03])
        return formula, frame, options

    return draw


def rare_flags(draw, share, n_flags=15):
    """Beside another setting's columns, noise that is 1 in few rows."""

    def with_flags(random):
        formula, frame, options = draw(random)
        flags = pd.DataFrame(random.random((len(frame), n_flags)) < share).add_prefix("flag")
        return formula, frame.join(flags * 1), options

    return with_flags


def skewed(draw):
    def with_skew(random):
        formula, frame, options = draw(random)
        return (
            formula,
            frame.assign(y=signal(frame, 0.5) + random.lognormal(size=len(frame))),
            options,
        )

    return with_skew


def skewed_columns(random):
    frame = np.exp(1.5 * columns(random, 40, 11))
    return "y ~ .", frame.assign(y=signal(frame, 0.5) + random.lognormal(size=40)), {}


def many_levels(random):
    formula, frame, options = plain(1500, 7, 0.2, "binomial")(random)
    return (
        formula,
        frame.assign(f=pd.Categorical(random.integers(250, size=1500))),
        options | {"criterion": "pvalue"},
    )


def small_cells(n_levels, family, truth, shift=0.0, **options):
    """A noise factor whose levels are of very unequal sizes, and five rows on average."""

    def draw(random):
        formula, frame, given = plain(5 * n_levels, 7, 0.15, family, shift, truth=truth)(random)
        shares = random.lognormal(sigma=1.5, size=n_levels)
        frame["f"] = pd.Categorical(random.choice(n_levels, len(frame), p=shares / shares.sum()))
        return formula, frame, given | {"criterion": "pvalue", **options}

    return draw


def skewed_panel(formula, **options):
    """Noise that changes within few groups."""

    def draw(random):
        g = np.arange(60).repeat(5)
        flags = (random.random((300, 20)) < 0.02) ^ (random.random((60, 20)) < 0.5)[g]
        frame = columns(random, 300, 7).join(pd.DataFrame(flags * 1).add_prefix("flag"))
        y = signal(frame, 0.5) + random.standard_normal(60)[g] + random.lognormal(size=300)
        return formula, frame.assign(g=g, y=y).sample(frac=1, random_state=0), options

    return draw


def interactions(random):
    _, frame, options = plain(150, 7, 0.35)(random)
    return "y ~ .^2", frame, options


def unequal_variances(random):
    frame = columns(random, 150, 20)
    spread = np.exp(0.4 * (frame.x1 + frame.x2))
    frame["y"] = signal(frame, 0.5) + spread * random.standard_normal(150)
    return "y ~ .", frame, {"cov": "HC1"}


def panel(n_groups, size, effect, family="gaussian", formula="y ~ .", uneven=False, **options):
    """Columns vary between groups only, both between and within, or within only."""

    def draw(random):
        sizes = np.ceil(size * random.lognormal(-0.5, 1, n_groups)).astype(int) if uneven else size
        g = np.repeat(np.arange(n_groups), sizes)
        shares = np.resize(
            [0, 1, 0.5] if "groups" in options and "|" not in formula else [0, 0.5, 0.8], 12
        )
        between = columns(random, n_groups, 12).to_numpy()[g]
        frame = columns(random, len(g), 12) * (1 - shares) ** 0.5 + between * shares**0.5
        eta = signal(frame, effect) + random.standard_normal(n_groups)[g]
        frame = frame.assign(g=g, y=respond(random, eta, family))
        return formula, frame.sample(frac=1, random_state=0), {"family": family, **options}

    return draw


def crowded_clusters(random):
    frame, g = columns(random, 300, 50), np.arange(300) % 50
    eta = 1 + signal(frame, 0.4) + random.normal(size=300) + random.normal(0, 0.5, 50)[g]
    frame = frame.assign(g=g, y=respond(random, eta, "poisson"))
    return "y ~ .", frame, {"family": "poisson", "groups": "g"}


def series(n, persistence, effect, **options):
    def draw(random):
        noise = columns(random, 11, n, persistence).to_numpy().T  # each column is a series
        frame = pd.DataFrame(noise[:, 1:], columns=[f"x{at}" for at in range(10)])
        return "y ~ .", frame.assign(y=signal(frame, effect) + noise[:, 0]), options

    return draw


def survival(n, p, effect, follow_up):
    def draw(random):
        frame = columns(random, n, p)
        time = random.exponential(np.exp(-signal(frame, effect)))
        end = random.uniform(0, follow_up, n)
        return "Surv(t, d) ~ .", frame.assign(t=np.minimum(time, end), d=time <= end), {}

    return draw


def imputed(random):
    """A quarter of two columns is missing, and drawn from its posterior given all the rest."""
    _, frame, _ = plain(150, 10, 0.35)(random)
    gaps, others = random.random(150) < 0.25, frame.drop(columns=["x0", "x1"]).assign(one=1.0)
    copies = []
    for _ in range(5):
        drawn, copy = random.choice(np.flatnonzero(~gaps), (~gaps).sum()), frame.copy()
        x, z = others.to_numpy(), frame[["x0", "x1"]].to_numpy()
        beta, rss = np.linalg.lstsq(x[drawn], z[drawn])[:2]
        errors = random.standard_normal((gaps.sum(), 2)) * np.sqrt(rss / (len(drawn) - 10))
        copy.loc[gaps, ["x0", "x1"]] = x[gaps] @ beta + errors
        copies.append(copy)
    return "y ~ .", copies, {"criterion": "pvalue"}


SETTINGS = {
    "least squares, 100 × 20": plain(100, 20, 0.4),
    "least squares, neighbours correlate at 0.9": plain(100, 20, 0.6, neighbours=0.9),
    "least squares, factors with rare levels": factors(150, 0.35),
    "least squares, lognormal errors, rare flags": skewed(rare_flags(plain(500, 7, 0), 0.02, 30)),
    "least squares, lognormal errors, rare levels": skewed(factors(300, 0)),
    "least squares, lognormal errors and columns, 40 × 11": skewed_columns,
    "least squares, all pairs of 7 columns": interactions,
    "wide least squares, 100 × 300": plain(100, 300, 0.8, criterion="bic"),
    "wide least squares, neighbours at 0.8": plain(100, 300, 0.8, neighbours=0.8, criterion="bic"),
    "logistic, 150 × 20": plain(150, 20, 0.9, "binomial"),
    "logistic, 300 × 15, 40 events": plain(300, 15, 0.8, "binomial", -2.4),
    "logistic, 200 × 30, 35 events": plain(200, 30, 1.3, "binomial", -2.6, criterion="bic"),
    "logistic, 150 × 12, nearly separated": plain(150, 12, 4, "binomial"),
    "logistic, factors with rare levels": factors(300, 0.7, "binomial", -1.2),
    "logistic, a factor of 250 levels": many_levels,
    "Firth, 80 × 10": plain(80, 10, 1.2, "binomial", firth=True),
    "Poisson, 150 × 20": plain(150, 20, 0.3, "poisson"),
    "Poisson, rare flags": rare_flags(plain(300, 7, 0.3, "poisson", -1), 0.015),
    "Poisson, overdispersed": plain(150, 20, 0.35, "poisson", 1, truth="negbin"),
    "Poisson, overdispersed, a factor of 100 levels": small_cells(100, "poisson", "negbin", 1),
    "Poisson, overdispersed, a factor of 400 levels": small_cells(400, "poisson", "negbin", 1),
    "negative binomial, 150 × 12": plain(150, 12, 0.35, "negbin", 1),
    "gamma, 100 × 12": plain(100, 12, 0.25, "gamma", link="log"),
    "gamma, rare flags": rare_flags(plain(300, 7, 0.15, "gamma", link="log"), 0.015),
    "gamma, a factor of 400 levels": small_cells(400, "gamma", "gamma", link="log"),
    "inverse Gaussian, 100 × 12": plain(100, 12, 0.2, "inverse_gaussian", link="log"),
    "Tweedie, 150 × 12": plain(150, 12, 0.35, "tweedie"),
    "ordinal, 150 × 15": plain(150, 15, 0.7, "ordinal"),
    "multinomial, 200 × 12": plain(200, 12, 0.5, "multinomial"),
    "multinomial, factors with rare levels": factors(300, 0.5, "multinomial"),
    "Cox, 150 × 20, 60 events": survival(150, 20, 0.6, 1),
    "Cox, rare flags": rare_flags(survival(300, 7, 0.3, 2), 0.015),
    "HC1, unequal variances": unequal_variances,
    "HAC, 400 rows, autocorrelation 0.7": series(400, 0.7, 0.4, cov="HAC"),
    "HAC, 200 rows, autocorrelation 0.98": series(200, 0.98, 0.4, cov="HAC"),
    "clustered, 15 groups of 20": panel(15, 20, 0.4, groups="g"),
    "clustered, 50 uneven groups": panel(50, 8, 0.35, uneven=True, groups="g"),
    "clustered logistic, 60 groups of 5": panel(60, 5, 0.7, "binomial", groups="g"),
    "clustered Poisson, overdispersed, 300 × 50": crowded_clusters,
    "absorbed, 40 groups of 5": panel(40, 5, 0.35, formula="y ~ . | g"),
    "absorbed and clustered": panel(40, 5, 0.35, formula="y ~ . | g", groups="g"),
    "absorbed, lognormal errors, rare changes": skewed_panel("y ~ . | g"),
    "absorbed and clustered, rare changes": skewed_panel("y ~ . | g", groups="g"),
    "mixed, 25 groups of 6": panel(25, 6, 0.4, formula="y ~ . + (1 | g)"),
    "mixed, lognormal errors, rare changes": skewed_panel("y ~ . + (1 | g)"),
    "imputed, 5 copies of 150 × 10": imputed,
}


def one_report(draw, seed):
    """Whether noise passes as fitted and as adjusted; the real terms found alone, and at all."""
    formula, data, options = draw(np.random.default_rng(seed))
    table = stepwise(formula, data, direction="forward", **options).evidence
    is_real = table.index.isin(REAL)
    is_noise = np.array([set(group).isdisjoint(REAL) for group in table.group], bool)
    alone, at_all = table.adjusted_pvalue < 0.05, table.group_pvalue < 0.05
    errors = (table.pvalue < 0.05)[~is_real].any(), at_all[is_noise].any()
    return *errors, alone[is_real].sum() / len(REAL), at_all[is_real].sum() / len(REAL)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--samples", type=int, default=1000)
    asked = parser.parse_args()
    warnings.simplefilter("ignore")
    for name, draw in SETTINGS.items():
        if any(word in name for word in asked.words):
            fitted, adjusted, alone, at_all = np.mean(
                [one_report(draw, seed) for seed in range(asked.samples)], axis=0
            )
            shares = f"{fitted:.0%} | {adjusted:.1%} | {alone:.0%} | {at_all:.0%}"
            print(f"| {name} | {asked.samples:,} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
