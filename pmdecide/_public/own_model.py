"""Building blocks for a `with pm.Model():` block, and the call that turns its draws into a `Fit`.

Each function imports what it needs when it is called, so that `import pmdecide` does not import PyMC.
"""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from pmdecide._data.grouped import Grouped
from pmdecide._decisions.loss import LossLike, as_loss
from pmdecide._public.fit import Fit
from pmdecide._types import Column, Label, Table

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable

    from pmdecide._pymc.labelled import Parameter


def coords(
    data: Table, target: Column, *, by: Label | None = None, weights: Column | None = None
) -> dict[str, np.ndarray]:
    """The coordinates for a `pm.Model` that is to hold `class_conditional`.

    Args:
        data: The table, as for `fit`.
        target: Its labels, as for `fit`.
        by: A column that puts rows into groups, such as sites. It is not a feature.
        weights: As for `fit`. A column of weights is not a feature either.

    Returns:
        The labels of "class", of "feature" and "feature_bis" (both the numeric columns), and of the
        groups, under the name of the column `by`.

    Examples:
        >>> penguins = pmd.datasets.penguins()[["species", "island", "bill_length_mm", "bill_depth_mm"]]
        >>> for dim, labels in pmd.coords(penguins, "species", by="island").items():
        ...     print(dim, labels.tolist())
        class ['Adelie', 'Chinstrap', 'Gentoo']
        feature ['bill_length_mm', 'bill_depth_mm']
        feature_bis ['bill_length_mm', 'bill_depth_mm']
        island ['Biscoe', 'Dream', 'Torgersen']
    """
    from pmdecide._models.sampled.own_model import table_coords

    return table_coords(Grouped.read(data, target, by, weights))


def class_conditional(
    name: str,
    data: Table,
    target: Column,
    *,
    mean: "Parameter",
    sd: "Parameter | None" = None,
    covariance: "Parameter | None" = None,
    chol: "Parameter | None" = None,
    nu: "Parameter | None" = None,
    prevalence: "Parameter | None" = None,
    by: Label | None = None,
    weights: Column | None = None,
) -> "TensorVariable":
    """Observe the numeric features, given each row's class, in the model in context.

    Missing cells are integrated out. Without `nu`, a gradient's cost does not grow with the rows.
    Parameters follow the model's coordinates (see `coords`), and are broadcast over what they lack. A
    variable with named dimensions is matched by them; a mapping, Series, DataFrame or DataArray by its
    labels; and anything else from the right.

    Args:
        name: The observed variable's name.
        data: The table, as for `fit`.
        target: Its labels, as for `fit`.
        mean: Over (`by`, class, feature).
        sd: For independent features, over (`by`, class, feature).
        covariance: In place of `sd`, over (`by`, class, feature, feature_bis).
        chol: In place of `covariance`, its Cholesky factor.
        nu: Makes the classes Student-t, with these degrees of freedom.
        prevalence: Shares over (`by`, class) that sum to one. If given, the labels are observed too.
        by: A column that puts rows into groups, such as sites. It is not a feature.
        weights: As for `fit`.

    Returns:
        The observed variable, over (`<name>_row`, feature).

    Examples:
        >>> import pymc as pm
        >>> penguins = pmd.datasets.penguins()[["species", "bill_length_mm", "bill_depth_mm"]].dropna()
        >>> with pm.Model(coords=pmd.coords(penguins, "species")) as model:
        ...     mean = pm.Normal("mean", [45, 17], 10, dims=("class", "feature"))
        ...     sd = pm.HalfNormal("sd", 5, dims="feature")
        ...     bills = pmd.class_conditional("bills", penguins, "species", mean=mean, sd=sd)
        >>> model.observed_RVs
        [bills]
        >>> model.named_vars_to_dims["bills"]
        ('bills_row', 'feature')
    """
    from pmdecide._models.sampled.own_model import Components, check_coords, observe

    table = Grouped.read(data, target, by, weights)
    check_coords(table)
    components = Components.read(table.by, mean, sd, covariance, chol)
    return observe(name, table, components, prevalence, nu)


def class_probabilities(
    new: Table,
    *,
    mean: "Parameter",
    prevalence: "Parameter",
    sd: "Parameter | None" = None,
    covariance: "Parameter | None" = None,
    chol: "Parameter | None" = None,
    nu: "Parameter | None" = None,
    by: Label | None = None,
) -> "TensorVariable":
    """P(class | numeric features, parameters) for new rows, as an expression in the model in context.

    Missing cells are integrated out. Parameters are matched and broadcast as in `class_conditional`.

    Args:
        new: A table with the model's features, and with the column `by` if one is named.
        mean: Over (`by`, class, feature).
        prevalence: Shares over (`by`, class) that sum to one.
        sd: For independent features, over (`by`, class, feature).
        covariance: In place of `sd`, over (`by`, class, feature, feature_bis).
        chol: In place of `covariance`, its Cholesky factor.
        nu: Makes the classes Student-t, with these degrees of freedom.
        by: The column that holds each row's group.

    Returns:
        An expression over (row, class), with classes in the order of the model's coordinate.

    Examples:
        >>> import pymc as pm
        >>> new = pd.DataFrame({"marker": [1.0, 3.0]})
        >>> with pm.Model(coords={"class": ["well", "ill"], "feature": ["marker"]}):
        ...     p = pmd.class_probabilities(
        ...         new, mean=[[0.0], [2.0]], sd=1.0, prevalence={"well": 0.8, "ill": 0.2}
        ...     )
        >>> p.eval(mode="FAST_COMPILE").round(2)
        array([[0.8 , 0.2 ],
               [0.07, 0.93]])
    """
    from pmdecide._models.sampled.own_model import Components, probabilities

    components = Components.read(by, mean, sd, covariance, chol)
    return probabilities(new, by, components, prevalence, nu)


def risk(probabilities: "TensorVariable", loss: LossLike | None = None) -> "TensorVariable":
    """Each action's expected cost, as an expression in the model in context.

    Args:
        probabilities: Over (row, class), with classes in the order of the model's coordinate, as
            `class_probabilities` gives them.
        loss: The cost of each action for each class, the same for all rows. By default the actions are
            the classes, and each error costs one.

    Returns:
        An expression over (row, action), with actions in the loss's order.

    Examples:
        >>> import pymc as pm
        >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
        >>> with pm.Model(coords={"class": ["well", "ill"]}):
        ...     risks = pmd.risk(pm.math.constant([[0.95, 0.05], [0.6, 0.4]]), loss)
        >>> risks.eval(mode="FAST_COMPILE").round(2)
        array([[0.45, 0.95],
               [3.6 , 0.6 ]])
    """
    from pmdecide._pymc.expressions import model_classes

    classes = model_classes()
    _, costs = as_loss(loss, classes)._fixed_costs(classes)
    return probabilities @ costs.T


def from_pymc(idata: xr.DataTree, model: "pm.Model | None" = None, *, group: Label | None = None) -> Fit:
    """The `Fit` that a model with a `class_conditional` likelihood, and its draws, amount to.

    Args:
        idata: What `pm.sample` returned.
        model: The model; by default, the one in context. It may be nested, or a copy, as from `pm.do`
            or `pm.observe`. A parameter that it fixes has that value, whatever `idata` holds.
        group: Where the likelihood has a `by`, the level to decide for. It may be one that the
            model's coordinate lists and no row has, such as a new site.

    Returns:
        A fit that predicts and decides from those draws. Its `model` is the one given.

    Examples:
        To be quick, this example takes the draws of an exact fit in place of `idata = pm.sample()`.

        >>> import pymc as pm
        >>> penguins = pmd.datasets.penguins()[["species", "bill_length_mm", "bill_depth_mm"]].dropna()
        >>> idata = pmd.fit(penguins, "species", pmd.Gaussian("diagonal"), draws=250, random_seed=0).idata
        >>> with pm.Model(coords=pmd.coords(penguins, "species")) as model:
        ...     mean = pm.Normal("mean", [45, 17], 10, dims=("class", "feature"))
        ...     sd = pm.HalfNormal("sd", 5, dims=("class", "feature"))
        ...     bills = pmd.class_conditional("bills", penguins, "species", mean=mean, sd=sd)
        >>> fit = pmd.from_pymc(idata, model)
        >>> new = pd.DataFrame({"bill_length_mm": [38.0, 48.0], "bill_depth_mm": [18.0, 15.0]})
        >>> fit.decide(new).actions.tolist()
        ['Adelie', 'Gentoo']
    """
    from pmdecide._models.sampled.own_fit import fit_from_draws

    return Fit(fit_from_draws(idata, model, group))
