"""What the default fit says of itself, beside what happens on new rows: `python tests/benchmarks/honesty.py`.

Each line is a mean over several training sets.
"""

import warnings

import numpy as np
import pandas as pd
from quality import load

import pmdecide as pmd

EVEN = {0: 0.5, 1: 0.5}
REAL = ["MASS/biopsy class ID", "DAAG/ais sex", "MASS/Pima.te type", "dslabs/olive area", "DAAG/spam7 yesno"]


def fit(X, y, **options):
    return pmd.fit(X, y, draws=250, random_seed=0, progressbar=False, **options)


def two_clouds(rng, y, d=8, gap=0.35):
    return pd.DataFrame(rng.normal(size=(len(y), d)) + gap * y[:, None]).add_prefix("x")


def log_loss(model, X, y, **options):
    return -np.log(model.predict_proba(X, **options).to_numpy()[np.arange(len(y)), y]).mean()


def noise(rng):
    y = np.arange(60) % 2
    model = fit(two_clouds(rng, y, 200, 0), y)
    yield "Noise, 60 × 200: error of rows left out", model.decide_left_out().evaluate().cost
    yield "Noise, 60 × 200: promised error", model.decide(two_clouds(rng, y, 200, 0)).evaluate().cost


def dependent_rows(rng):
    y, truth = (np.arange(150) < 40).astype(int), np.arange(3000) % 2
    X, new = two_clouds(rng, y), two_clouds(rng, truth)
    twice, oversampled = np.arange(300) % 150, np.append(np.arange(150), rng.integers(40, size=70))
    subjects = np.repeat(np.arange(150), rng.integers(1, 9, 150))
    visits = X.iloc[subjects] + 0.15 * rng.normal(size=(len(subjects), 8))
    models = {
        "Every row twice": fit(X.iloc[twice], y[twice]),
        "A class oversampled": fit(X.iloc[oversampled], y[oversampled]),
        "Survey weights": fit(X, y, weights=500 * rng.lognormal(0, 0.5, 150)),
        "One to eight visits, with `groups=`": fit(visits, y[subjects], groups=subjects),
    }
    plain = log_loss(fit(X, y), new, truth, prevalence=EVEN)
    for name, model in models.items():
        yield (
            f"{name}: log loss over that of the plain rows",
            log_loss(model, new, truth, prevalence=EVEN) / plain,
        )
        fresh = model.decide(new, prevalence=EVEN).evaluate(truth).cost
        yield (
            f"{name}: new error less left-out error",
            fresh - model.decide_left_out(prevalence=EVEN).evaluate().cost,
        )


def blanks_and_slips(rng):
    y = (rng.random(4600) < 0.35).astype(int)
    X = two_clouds(rng, y, 3, 0.6)
    ticked = rng.random(len(y)) < np.where(y, 0.7, 0.1)
    as_saved, told = X.assign(box=np.where(ticked, "x", None)), X.assign(box=ticked)
    losses = [log_loss(fit(table[:600], y[:600]), table[600:], y[600:]) for table in (as_saved, told)]
    yield "A tick box: log loss over that of a boolean column", losses[0] / losses[1]
    slipped = X[:600].copy()
    slipped.iloc[3, 1] = 9999
    losses = [log_loss(fit(table, y[:600]), X[600:], y[600:]) for table in (slipped, X[:600])]
    yield "One slip: log loss over that with none", losses[0] / losses[1]
    skewed = X.assign(amount=rng.lognormal(8, 0.7, len(y)))
    decisions = fit(skewed[:600], y[:600]).decide(skewed[600:].assign(amount=skewed["amount"] / 1000))
    yield "A skewed column in thousands: rows flagged", decisions.table["flag"].str.contains("amount").mean()


def rare_class(rng):
    y = (np.arange(10_000) < 20).astype(int)
    X = two_clouds(rng, y, 3, 1.0).assign(
        place=[f"p{n}" for n in rng.integers(40, size=len(y)) * (rng.random(len(y)) < 0.1)]
    )
    model, away = fit(X, y), X[X["place"] != "p0"]
    means = [model.predict_proba(rows)[1].mean() for rows in (away, away.assign(place="p0"))]
    yield (
        "A rare class: its probability at uncommon levels of noise, over the common one",
        means[0] / means[1],
    )
    yield "A rare class: skill is seen", model.check().table.at["skill", "ok"]


def few_features(rng):
    promised = saved = 0.0
    for entry in REAL:
        _, X, y = load(entry, numbers_only=True)
        train, test = (rows[:1000] for rows in np.array_split(rng.permutation(len(y)), 2))
        whole = fit(X.iloc[train], y[train])
        *known, tested = rng.choice(X.columns, 3, replace=False)
        new = X.iloc[test]
        before = whole.decide(new[known], unmeasured=X.columns.drop(known).tolist())
        after = whole.decide(new[[*known, tested]], unmeasured=X.columns.drop([*known, tested]).tolist())
        loss = -np.log(before.probabilities.to_numpy()[np.arange(len(test)), y[test]]).mean()
        yield (
            "Two features known: log loss over a refit's",
            loss / log_loss(fit(X.iloc[train][known], y[train]), new, y[test]),
        )
        promised += before.value_of_measuring(tested).mean() / len(REAL)
        saved += (before.evaluate(y[test]).cost - after.evaluate(y[test]).cost) / len(REAL)
    yield "Measuring a third: errors that it promises to save", promised
    yield "Measuring a third: errors that it saves", saved


if __name__ == "__main__":
    warnings.simplefilter("ignore", pmd.DataWarning)
    for trial in (noise, dependent_rows, blanks_and_slips, rare_class, few_features):
        figures = pd.DataFrame([line for seed in range(8) for line in trial(np.random.default_rng(seed))])
        for name, value in figures.astype({1: float}).groupby(0, sort=False)[1].mean().items():
            print(f"| {name} | {value:.3f} |", flush=True)
