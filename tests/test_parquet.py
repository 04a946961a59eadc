"""Every table and Series of results goes through Parquet and back, whatever the labels."""

import io
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import fish

import pmdecide as pmd

LABELS = {
    "text": ["b", "a"],
    "integers": [7, -3],
    "booleans": [True, False],
    "mixed": [1, "other"],
    "categorical": pd.Categorical(["hi", "lo"], ["lo", "hi"], ordered=True),
    "categorical integers": pd.Categorical([2, 1]),
    "intervals": pd.cut([3, 1], [0, 2, 4]),
}


def table_with(labels):
    table = fish(sizes={"pike": 23, "carp": 31}).reset_index(drop=True)
    kinds = pd.Series(labels).array[table["kind"].factorize()[0]]
    return table.assign(kind=kinds, lake=np.resize(["north", "south", "east"], len(table)))


def read_back(result):
    return pd.read_parquet(io.BytesIO(pd.DataFrame(result).to_parquet()))


def tables_of(holder):
    names = [name for name in dir(type(holder)) if isinstance(getattr(type(holder), name), property)]
    found = {f"{type(holder).__name__}.{name}": getattr(holder, name) for name in names if name[0] != "_"}
    return {name: value for name, value in found.items() if isinstance(value, pd.DataFrame | pd.Series)}


def as_text(table):
    cells = table.astype(object).where(table.notna(), None)
    return [[str(name) for name in table.columns], [[str(part) for part in (name if isinstance(name, tuple) else [name])] for name in table.index], [[str(cell).removesuffix(".0") for cell in row] for row in cells.to_numpy()]]  # fmt: skip


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("rejects", [False, True])
@pytest.mark.parametrize("kind", LABELS)
def test_results_go_through_parquet(kind, rejects):
    table = table_with(LABELS[kind])
    fit = pmd.fit(table, "kind", pmd.Gaussian("shared"), draws=10, random_seed=0)
    first = fit.classes[0]
    loss = pmd.Loss.reject(fit.classes, 0.1) if rejects else None
    new = table.assign(x1=table["x1"].mask(table.index == 1))
    decisions = fit.decide(new, loss, prevalence_counts=table["kind"].value_counts(), capacity={first: 40})
    holders = [
        decisions,
        decisions.evaluate("kind"),
        decisions.explain(0),
        decisions.sensitivity(),
        fit.check(),
        fit.members,
    ]
    results = {
        "predict": fit.predict(new),
        "predict_proba": fit.predict_proba(new),
        "prevalence": fit.prevalence,
        "discriminants": fit.discriminants(new, loss),
        "regions": fit.regions(loss, feature="x0"),
        "measuring": fit.decide(new, loss).value_of_measuring(),
        "capacity_curve": decisions.capacity_curve(first),
    }
    if rejects:
        results |= {"loss": loss.table, "thresholds": loss.thresholds()}
    for holder in holders:
        results |= tables_of(holder)
    if kind == "intervals":  # these keep the target's own type, which pandas cannot read back
        del results["predict"], results["Decisions.actions"]
    for name, result in results.items():
        assert as_text(read_back(result)) == as_text(pd.DataFrame(result)), name
    assert pmd.decide(read_back(results["predict_proba"]), loss).risks.to_numpy() == pytest.approx(
        fit.decide(new, loss).risks.to_numpy()
    )


def test_mixed_actions_stay_as_given_and_act_like_objects():
    table = table_with([1, 0])
    fit = pmd.fit(table, "kind", pmd.Gaussian("shared"), draws=10)
    loss = pmd.Loss.reject([1, 0], 0.02)
    actions = fit.decide(table, loss).actions
    plain = pd.Series(actions.tolist(), dtype=object, name="action")
    assert set(plain) == {0, 1, "reject"}
    for use in (
        lambda a: a == table["kind"],
        lambda a: table["kind"] != a,
        lambda a: a == "reject",
        lambda a: a.isin([0, 1]),
        lambda a: a.replace("reject", -1).astype(int),
        lambda a: a.where(a != "reject").fillna(5),
        lambda a: a.map({0: "no", 1: "yes"}).fillna("?"),
        lambda a: a.map(lambda action: action == 1) * 2,
        lambda a: a.value_counts(),
        lambda a: a.astype(str),
        lambda a: table["x0"].groupby(a).mean(),
        lambda a: pd.crosstab(a, table["kind"]),
        lambda a: pd.crosstab(table["kind"], a),
        lambda a: pd.concat([a, a], ignore_index=True),
        lambda a: a.reindex([3, -1]).isna(),
        lambda a: pickle.loads(pickle.dumps(a)),
    ):
        assert use(actions).to_dict() == use(plain).to_dict()
    assert actions.to_csv() == plain.to_csv()
    assert actions.to_json() == plain.to_json()
    decided = fit.decide(table, loss).table
    for kept in (decided.copy(), decided[::2], table.join(decided), table.assign(action=actions), pd.concat([decided] * 2)):  # fmt: skip
        assert set(read_back(kept)["action"]) == {"0", "1", "reject"}


def test_boolean_classes_still_name_the_columns():
    table = table_with([True, False])
    fit = pmd.fit(table, "kind", pmd.Gaussian("shared"))
    p = fit.predict_proba(table)
    np.testing.assert_array_equal(p[True], p.to_numpy()[:, 1])
    np.testing.assert_allclose(p @ fit.prevalence, p.to_numpy() @ fit.prevalence.to_numpy())
    np.testing.assert_allclose((p / fit.prevalence)[True], p[True] / fit.prevalence[True])
    assert (p.idxmax(axis=1) == fit.predict(table)).all()


@pytest.mark.parametrize("kind", ["integers", "booleans", "categorical"])
def test_lazy_results_go_through_parquet(kind, tmp_path):
    table = table_with(LABELS[kind])
    fit = pmd.fit(table, "kind", pmd.Gaussian("shared"), draws=10)
    loss = pmd.Loss.reject(fit.classes, 0.02)
    lazy = fit.decide(dd.from_pandas(table, 3), loss)
    lazy.table.to_parquet(tmp_path)
    expected = fit.decide(table, loss)
    assert pd.read_parquet(tmp_path)["action"].tolist() == [str(action) for action in expected.actions]
    np.testing.assert_allclose(lazy.risks.compute(), expected.risks)
    np.testing.assert_allclose(
        lazy.probabilities[fit.classes[1]].compute(), expected.probabilities.iloc[:, 1]
    )
