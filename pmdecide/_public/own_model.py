"""Building blocks for a `with pm.Model():` block, and the call that turns its draws into a `Fit`."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import xarray as xr

from pmdecide._data.grouped import Grouped
from pmdecide._decisions.loss import as_loss
from pmdecide._public.fit import Fit

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable


def coords(data: Any, target: Any, *, by: Hashable | None = None, weights: Any = None) -> dict[str, Any]:
    """The coordinates for `pm.Model`: "class", "feature", "feature_bis", and the levels of the column `by`."""
    from pmdecide._models.sampled.own_model import table_coords

    return table_coords(Grouped.read(data, target, by, weights))


def class_conditional(
    name: str,
    data: Any,
    target: Any,
    *,
    mean: Any,
    sd: Any = None,
    covariance: Any = None,
    chol: Any = None,
    nu: Any = None,
    prevalence: Any = None,
    by: Hashable | None = None,
    weights: Any = None,
) -> "TensorVariable":
    """Observe the numeric features, given each row's class, in the model in context.

    Missing cells are integrated out. Without `nu`, a gradient's cost does not grow with the rows.
    Parameters follow the model's coordinates (see `coords`), and are broadcast over what they lack.

    Args:
        name: The observed variable's name.
        data: The table, as for `fit`.
        target: Its labels, as for `fit`.
        mean: Over (`by`, class, feature).
        sd: For independent features, over (`by`, class, feature).
        covariance: In place of `sd`, over (`by`, class, feature, feature_bis).
        chol: In place of `covariance`, its Cholesky factor.
        nu: Makes the classes Student-t, with these degrees of freedom.
        prevalence: Over (`by`, class). If given, the labels are observed too.
        by: A column that puts rows into groups, such as sites. It is not a feature.
        weights: As for `fit`.
    """
    from pmdecide._models.sampled.own_model import Shapes, check_coords, observe

    table = Grouped.read(data, target, by, weights)
    check_coords(table)
    return observe(name, table, Shapes.of(table.by, mean, sd, covariance, chol), prevalence, nu)


def class_probabilities(
    new: Any,
    *,
    mean: Any,
    prevalence: Any,
    sd: Any = None,
    covariance: Any = None,
    chol: Any = None,
    nu: Any = None,
    by: Hashable | None = None,
) -> "TensorVariable":
    """P(class | numeric features, parameters) for the rows of `new`, as an expression over (row, class).

    The parameters are as for `class_conditional`; `prevalence` may also be a mapping by class.
    """
    from pmdecide._models.sampled.own_model import Shapes, probabilities

    return probabilities(new, by, Shapes.of(by, mean, sd, covariance, chol), prevalence, nu)


def risk(probabilities: "TensorVariable", loss: Any = None) -> "TensorVariable":
    """Each action's expected cost, as an expression over (row, action), with actions in the loss's order.

    The last axis of `probabilities` follows the coordinate "class" of the model in context.
    """
    from pmdecide._models.sampled.own_model import model_classes

    classes = model_classes()
    return probabilities @ as_loss(loss, classes)._for(classes)[1].T


def from_pymc(idata: xr.DataTree, model: "pm.Model | None" = None, *, group: Any = None) -> Fit:
    """The `Fit` that a model with a `class_conditional` likelihood, and its draws, amount to.

    Args:
        idata: What `pm.sample` returned.
        model: The model; by default, the one in context.
        group: Where the likelihood has a `by`, the level to decide for. It may be one that the
            model's coordinate lists and no row has, such as a new site.
    """
    from pmdecide._models.sampled.own_model import fit_from_draws

    return Fit(fit_from_draws(idata, model, group))
