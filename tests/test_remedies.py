"""Each remedy that a message names works when it is followed."""

import io
import re
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import COSTS, fish
from scipy import sparse

import pmdecide as pmd
from pmdecide.sklearn import BayesClassifier

MODEL = pmd.Gaussian("shared")
T = fish().reset_index(drop=True).round(2)
X, Y, N = T.drop(columns="kind"), T["kind"], len(T)
P = pd.DataFrame({"well": [0.9, 0.3, 0.6], "ill": [0.1, 0.7, 0.4]})
LOSS = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
SQUARE = pd.DataFrame([[0, 9], [1, 0]], P.columns, P.columns)
SHARES = {"pike": 0.2, "bream": 0.3, "carp": 0.5}
COUNTS = {"pike": 23, "bream": 9, "carp": 41}
EVEN = {"well": 0.5, "ill": 0.5}
VISITS = (
    T.assign(tag=[f"t{j}" for j in T.index])
    .loc[T.index.repeat(3)]
    .assign(x0=np.random.default_rng(0).normal(size=3 * N))
)
LAKES = T.assign(lake=np.resize(["north", "south"], N))


def fit(table=T, model=MODEL, **arguments):
    return pmd.fit(table, "kind", model, **{"draws": 10, "random_seed": 0} | arguments)


def cycle(*values):
    return np.resize(np.array(values, object), N)


def csv(table, **arguments):
    return pd.read_csv(io.StringIO(table.to_csv(index=False)), **arguments)


def loss_file(**arguments):
    return pd.read_csv(io.StringIO("action;well;ill\nwait;0;9\ntreat;1;0"), **arguments)


def with_cost(cost):
    return LOSS | {"wait": {"well": 0, "ill": cost}}


def lazy(table=T):
    return dd.from_pandas(table, 2)


def message_of(attempt):
    with warnings.catch_warnings(action="error", category=pmd.DataWarning), pytest.raises((ValueError, TypeError, AttributeError, pmd.DataWarning)) as caught:  # fmt: skip
        attempt()
    return str(caught.value)


def code_in(message, start):
    return [code for code in re.findall(r"`([^`]+)`", message) if code.startswith(start)]


@pytest.mark.parametrize("column", ["kind", "lake"])
@pytest.mark.parametrize(
    "values", [["yes", "yes.", "no"], ["Yes ", "yes", "YES.", "no"], ["a  b", "a b", "c"], ["L\u00e9man", "Le\u0301man", "c"], ["Yes", "yes", 3]], ids=str
)  # fmt: skip
def test_the_code_in_a_message_unifies_spellings(column, values):
    table = T.assign(**{column: cycle(*values)})
    unify, declare = code_in(message_of(lambda: fit(table)), ".")
    unified = eval(f"table[column]{unify}")
    assert unified.nunique() == 2 and unified.notna().all()
    for mended in (unified, eval(f"table[column]{declare}")):
        fit(table.assign(**{column: mended}))


@pytest.mark.parametrize(
    "write",
    ["${:,.2f}".format, "{:.2f} kg".format, "{:.2f}%".format, "EUR {:.2f}".format, lambda x: f"{x:_.2f} €".replace(".", ",").replace("_", "."), lambda x: f"{x:.2f}".replace(".", ",")],
)  # fmt: skip
def test_the_code_in_a_message_gives_the_numbers_back(write):
    numbers = (T["x1"] * 123.4).round(2)
    table = T.assign(x1=numbers.map(write))
    clean = code_in(message_of(lambda: fit(table)), ".")[0]
    mended = table.assign(x1=eval(f"table['x1']{clean}"))
    np.testing.assert_allclose(fit(mended).predict_proba(mended), fit(T).predict_proba(T), atol=1e-3)


@pytest.mark.filterwarnings("ignore:Left out 1 row with no label")
@pytest.mark.parametrize(
    ("column", "marker"), [("x1", "?"), ("x1", "not done"), ("kind", "?"), ("kind", "--")]
)
def test_the_code_in_a_message_makes_markers_missing(column, marker):
    table = T.assign(**{column: T[column].astype(object).mask(T.index == 4, marker)})
    (argument,) = code_in(message_of(lambda: fit(csv(table))), "na_values")
    mended = eval(f"csv(table, {argument})")
    assert mended[column].isna().sum() == 1
    fit(mended)


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("c", cycle("10.11.12", "10.12.13")),
        ("c", cycle("2024-02-01", "2024-02-13")),
        ("c", pd.to_datetime(cycle("2024-02-01", "2024-02-13"))),
        ("c", cycle("1,5", "2,5")),
        ("c", cycle("0", "1", "?")),
        ("c", [f"fish {j}" for j in range(N)]),
        ("kind", cycle("yes", "no", "NA")),
        ("kind", [*Y[1:], "Total"]),
        ("kind", np.arange(N) % 12 / 8),
    ],
)
def test_declaring_a_column_overrules_a_judgement(column, values):
    table = T.assign(**{column: values})
    assert "`.astype('category')`" in message_of(lambda: fit(table))
    found = fit(table.astype({column: "category"}))
    assert column == "kind" or column in found.features
    found.predict(table)


# What goes wrong, the words of its remedy, and each way of following those words.
REMEDIES = [
    (lambda: fit(csv(T.reset_index())), "`index_col=0`", [lambda: fit(csv(T.reset_index(), index_col=0))]),
    (lambda: fit(T.assign(year=T.index)), "add 0.5", [lambda: fit(T.assign(year=T.index + 0.5)).features.index("year")]),
    (lambda: fit(VISITS), "`groups='tag'`", [lambda: fit(VISITS, groups="tag"), lambda: fit(VISITS.astype({"tag": "category"}))]),
    (lambda: fit(T.assign(kind=T["x0"])), "`pd.cut`", [lambda: fit(T.assign(kind=pd.cut(T["x0"], 2)))]),
    (lambda: fit(csv(T, sep=";")), "`sep=`", [lambda: fit(csv(T, sep=","))]),
    (lambda: fit(T.assign(x1=T["x1"].mask(T.index == 3, np.inf))), "make it NaN", [lambda: fit(T.assign(x1=T["x1"].mask(T.index == 3)))]),
    (lambda: pmd.fit(sparse.csr_array(X), Y), "toarray()", [lambda: pmd.fit(sparse.csr_array(X).toarray(), Y, MODEL)]),
    (lambda: pmd.fit(X, Y.set_axis(Y.index + 1)), "`.to_numpy()`", [lambda: pmd.fit(X, Y.to_numpy(), MODEL)]),
    (lambda: fit().probability_draws(lazy()), "`.compute()`", [lambda: fit().probability_draws(lazy().compute())]),
    (lambda: fit(groups=[1] * N), "or leave it out", [fit, lambda: fit(groups=range(N))]),
    (lambda: fit(lazy(VISITS), groups="tag"), "`.compute()`", [lambda: fit(lazy(VISITS).compute(), groups="tag")]),
    (lambda: fit(lazy(), sampler="nuts"), "`sampler` left at 'auto'", [lambda: fit(lazy(), sampler="auto")]),
    (lambda: fit(sample_weight=np.ones(N)), "'weights'", [lambda: fit(weights=np.ones(N))]),
    (lambda: fit(model=None, random_state=1), "'random_seed'", [lambda: fit(model=None, random_seed=1)]),
    (lambda: fit(model=None, tune=100), "leave it out; or name a model", [lambda: fit(model=None)]),
    (lambda: fit(model="shared"), "`Gaussian('shared')`", [fit]),
    (lambda: fit(T.assign(x0=T["x0"] - 10), pmd.Gaussian(transform="log")), "'power' transform", [lambda: fit(T.assign(x0=T["x0"] - 10), pmd.Gaussian(transform="power"))]),
    (lambda: fit(groups=range(N)).update(T, "kind"), "need `groups=`", [lambda: fit(groups=range(N)).update(T, "kind", groups=range(N))]),
    (lambda: fit().predict(X[["x0", "x1"]]), "`unmeasured=`", [lambda: fit().predict(X[["x0", "x1"]], unmeasured="x2"), lambda: fit().predict(X.assign(x2=np.nan))]),
    (lambda: fit().predict(X.to_numpy()), "columns=[...]", [lambda: fit().predict(pd.DataFrame(X.to_numpy(), columns=X.columns))]),
    (lambda: fit(LAKES).predict(LAKES.assign(lake="N")), "`unmeasured='lake'`", [lambda: fit(LAKES).predict(LAKES.assign(lake="N"), unmeasured="lake")]),
    (lambda: fit().decide(T, prevalence=COUNTS), "`prevalence_counts=` of `decide`", [lambda: fit().decide(T, prevalence_counts=COUNTS), lambda: fit().decide(T, prevalence=pd.Series(COUNTS) / N)]),
    (lambda: fit().decide(T, prevalence_counts=SHARES), "`prevalence=`", [lambda: fit().decide(T, prevalence=SHARES)]),
    (lambda: fit().decide(T, prevalence="auto"), "'estimate'", [lambda: fit().decide(T, prevalence="estimate")]),
    (lambda: fit().decide(T, prevalence=SHARES | {"pike": [0.1, 0.4]}), "Leave one class out", [lambda: fit().decide(T, prevalence={"pike": [0.1, 0.4], "bream": 0.3})]),
    (lambda: fit().decide(lazy(), capacity={"pike": 3}), "`.compute()`", [lambda: fit().decide(lazy().compute(), capacity={"pike": 3})]),
    (lambda: fit().decide(lazy()).evaluate, "`.compute()`", [lambda: fit().decide(lazy()).compute().evaluate()]),
    (lambda: fit().decide(T).evaluate(Y.mask(Y.index == 2, "?")), "make it missing", [lambda: fit().decide(T).evaluate(Y.mask(Y.index == 2))]),
    (lambda: fit().decide(T, prevalence=SHARES).evaluate(["pike"] * N), "`reweight=False`", [lambda: fit().decide(T, prevalence=SHARES).evaluate(["pike"] * N, reweight=False)]),
    (lambda: fit().decide(T, COSTS).explain("first"), "it begins 0", [lambda: fit().decide(T, COSTS).explain(0)]),
    (lambda: fit().regions(), "feature=", [lambda: fit().regions(feature="x0")]),
    (lambda: fit(LAKES).boundary("pike", "carp"), "given={'lake'", [lambda: fit(LAKES).boundary("pike", "carp", given={"lake": "north"}), lambda: fit(LAKES).boundary("pike", "carp", given={"lake": None})]),
    (lambda: pmd.Loss(loss_file(index_col=0)), "`sep=`", [lambda: pmd.decide(P, loss_file(index_col=0, sep=";"))]),
    (lambda: pmd.Loss(loss_file()), "`sep=`", [lambda: pmd.decide(P, loss_file(sep=";"))]),
    (lambda: pmd.Loss(SQUARE), "actions='rows'", [lambda: pmd.decide(P, pmd.Loss(SQUARE, actions="rows"))]),
    (lambda: pmd.Loss(pd.DataFrame(LOSS).T).thresholds(), "actions='rows'", [lambda: pmd.Loss(pd.DataFrame(LOSS).T, actions="rows").thresholds()]),
    (lambda: pmd.Loss(SQUARE.to_numpy()), "{action: {class: cost}}", [lambda: pmd.Loss(LOSS)]),
    (lambda: pmd.Loss(with_cost(np.inf)), "a large one", [lambda: pmd.decide(P, with_cost(1e12))]),
    (lambda: pmd.decide(P, with_cost([1, 2, 3])), "dims='draw'", [lambda: pmd.decide(P, with_cost(pd.Series([1, 2, 3]))), lambda: pmd.decide(P, with_cost(xr.DataArray([1, 2, 3], dims="draw")))]),
    (lambda: pmd.decide(P, with_cost("price")), "as a Series", [lambda: pmd.decide(P, with_cost(pd.Series([1, 2, 3])))]),
    (lambda: pmd.decide(P, LOSS, capacity={"wait": 1, "treat": 1}), "leave one action unlimited", [lambda: pmd.decide(P, LOSS, capacity={"treat": 1})]),
    (lambda: pmd.decide(P, prevalence=EVEN), "`trained_prevalence=", [lambda: pmd.decide(P, prevalence=EVEN, trained_prevalence=EVEN)]),
    (lambda: pmd.decide(P).sensitivity().prevalence("ill"), "`trained_prevalence=`", [lambda: pmd.decide(P, trained_prevalence=EVEN).sensitivity().prevalence("ill")]),
    (lambda: pmd.decide(P.to_numpy()), "`classes=`", [lambda: pmd.decide(P.to_numpy(), classes=["well", "ill"])]),
    (lambda: pmd.decide(P["ill"]), "`classes=(other, positive)`", [lambda: pmd.decide(P["ill"], classes=("well", "ill"))]),
    (lambda: pmd.decide(xr.DataArray(np.eye(2), dims=["a", "b"])), "`class_dim=`", [lambda: pmd.decide(xr.DataArray(np.eye(2), dims=["a", "b"]), class_dim="b")]),
    (lambda: pmd.known({"b": 0, "a": 1}), "`known(prevalence=", [lambda: pmd.known(prevalence=EVEN)]),
    (lambda: BayesClassifier(MODEL).fit(X, Y.mask(Y.index % 2 == 0, Y + " ")), "`.str.strip()`", [lambda: BayesClassifier(MODEL).fit(X, (Y + " ").str.strip())]),
]  # fmt: skip


@pytest.mark.parametrize(("attempt", "words", "ways"), REMEDIES, ids=[words for _, words, _ in REMEDIES])
def test_a_remedy_works_when_followed(attempt, words, ways):
    assert words in message_of(attempt)
    for follow in ways:
        follow()


def test_an_unknown_argument_is_not_sent_to_nuts():
    assert "nuts" not in message_of(lambda: fit(sample_weight=1)).casefold()


def test_auto_is_not_told_to_try_itself():
    rng = np.random.default_rng(0)
    labels = np.arange(1200) % 2
    clumps = (
        rng.choice([-10, 10], 1200) + rng.normal(size=1200) / 10
    )  # alike in both classes, so Gaussians serve
    table = pd.DataFrame({"x": clumps, "y": labels + rng.normal(size=1200), "kind": labels})
    found = fit(table, None).check().table
    assert not found.loc["shape", "ok"] and not found["remedy"].str.contains("Auto|transform=").any()
    assert fit(table.assign(x=pd.qcut(table["x"], 8)), None).check().table.loc["shape", "ok"]


TYPED = {
    "currency": lambda x: f"${x:,.2f}",
    "decimal comma": lambda x: f"{x:.4f}".replace(".", ","),
    "points for thousands": lambda x: f"{x:,.2f} €".translate(str.maketrans(",.", ".,")),
    "unit with a point": lambda x: f"{x:.2f} in.",
    "exponent with a bound": lambda x: f"{x:.9e}" if x < 0 else f"<{x:.9e}",
    "typeset minus": lambda x: f"{x:.2f}".replace("-", "−"),
    "brackets": lambda x: f"${x:.2f}" if x > 0 else f"(${-x:.2f})",
    "two units": lambda x: f"{x:.2f}k" if x > 0 else f"{x:.2f}M",
}


@pytest.mark.parametrize("style", TYPED)
def test_code_that_cleans_numbers_keeps_their_values_or_is_not_offered(style):
    numbers = np.random.default_rng(0).normal(0, 3000, len(T)).round(2)
    typed = pd.Series(map(TYPED[style], numbers), T.index)
    offered = code_in(message_of(lambda: fit(T.assign(amount=typed))), ".str")
    assert bool(offered) == (style not in ("typeset minus", "brackets", "two units"))
    for code in offered:
        np.testing.assert_allclose(eval(f"typed{code}").astype(float), numbers)


@pytest.mark.parametrize("labels", [["Na", "K"], ["€", "CHF"], ["-", "1+", "2+"]], ids=str)
def test_real_labels_are_no_markers(labels):
    assert set(fit(T.assign(kind=cycle(*labels))).classes) == set(labels)


@pytest.mark.parametrize("marker", ["None", "\\N", "#VALUE!", "(blank)"])
def test_words_for_nothing_are_refused_beside_numbered_classes(marker):
    assert "marker" in message_of(lambda: fit(T.assign(kind=cycle("0", "1", "0", "1", marker))))
