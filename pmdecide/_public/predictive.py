"""A tree of predictive draws, in the form that ArviZ's checks of calibration take."""

import numpy as np
import xarray as xr

from pmdecide._messages import listed, quoted
from pmdecide._types import Label

_PREDICTIVE_GROUPS = ("observed_data", "posterior_predictive", "prior_predictive")


def select_feature(idata: xr.DataTree, feature: Label) -> xr.DataTree:
    """One feature's observed and predicted values, for `az.loo_pit`, `az.plot_loo_pit` and `az.plot_ppc_pit`.

    Those take one number for each row, and would read a missing cell as lower than every draw.

    Args:
        idata: A tree that `pm.sample_posterior_predictive` has extended, with `fit.model` or with a model
            that holds `class_conditional`. The leave-one-out checks need `pm.compute_log_likelihood` too.
        feature: A numeric feature.

    Returns:
        A new tree with the rows that have the feature, in which the observed variable goes by its name.

    Examples:
        >>> import pymc as pm
        >>> birds = pmd.datasets.penguins()[["species", "bill_length_mm", "bill_depth_mm"]]
        >>> fit = pmd.fit(birds, "species", pmd.Gaussian("diagonal"), draws=10, random_seed=0)
        >>> idata = pm.sample_posterior_predictive(
        ...     fit.idata, fit.model, extend_inferencedata=True, progressbar=False,
        ...     compile_kwargs={"mode": "FAST_COMPILE"},
        ... )
        >>> pmd.select_feature(idata, "bill_depth_mm").observed_data["bill_depth_mm"].shape
        (342,)
    """
    observed = _observed_features(idata)
    names = [str(name) for name in observed["feature"].to_numpy()]
    name = str(feature)
    if name not in names:
        raise ValueError(f"There is no numeric feature {quoted(feature)}; there are {listed(names)}.")
    column = names.index(name)
    row_dim, _ = observed.dims
    rows = np.flatnonzero(observed.isel(feature=column).notnull())

    groups = {group: node.to_dataset() for group, node in idata.children.items()}
    for group in (*_PREDICTIVE_GROUPS, "log_likelihood"):
        if group in groups and observed.name in groups[group]:
            values = groups[group][observed.name]
            cells = values.isel({row_dim: rows, "feature": column}, drop=True, missing_dims="ignore")
            groups[group] = cells.to_dataset(name=name.replace("/", "_"))  # a tree reads "/" as nesting
    return xr.DataTree.from_dict(groups)


def _observed_features(idata: xr.DataTree) -> xr.DataArray:
    """Over (row, feature)."""
    if "observed_data" not in idata.children:
        raise ValueError(
            "This tree has no predictive draws. First call "
            "`pm.sample_posterior_predictive(fit.idata, model=fit.model, extend_inferencedata=True)`."
        )
    variables = idata["observed_data"].data_vars.values()
    found = [variable for variable in variables if variable.dims[1:] == ("feature",)]
    if len(found) != 1:
        raise ValueError(f"The tree must observe one table of numeric features, but it has {len(found)}.")
    return found[0]
