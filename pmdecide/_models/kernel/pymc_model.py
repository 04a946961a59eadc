"""A regression on kernel features as a `pm.Model`."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmdecide._data.coordinates import coordinate
from pmdecide._data.dataset import Dataset
from pmdecide._limits import MOST_DRAWN_PARAMETERS
from pmdecide._math.label_regression import Working
from pmdecide._models.kernel.regression import KernelRegression
from pmdecide._models.proportions import Proportions


def build_model(
    fit: KernelRegression,
    prevalence: Proportions,
    coefficient_coords: Mapping[str, np.ndarray],
    dataset: Dataset,
) -> pm.Model:
    """The basis and the prior's variances are fixed at what was learned, as is the prevalence's posterior."""
    most_rows = MOST_DRAWN_PARAMETERS // len(fit.basis)
    if len(dataset) > most_rows:
        raise MemoryError(
            f"A PyMC model of kernel features holds them for every row, and so takes at most {most_rows:,} rows. "
            "Fit to a sample of the rows, or use the `model` of a Gaussian in `fit.members`."
        )
    regression = fit.regression
    rows = dataset.labelled_block()
    values = pt.constant(fit.values(rows).T)
    weights = rows.row_weights * fit.class_factors(dataset.class_counts)[rows.labels]
    coords = {
        "class": coordinate(dataset.classes),
        "row": coordinate(dataset.rows.index),
        **coefficient_coords,
    }
    with pm.Model(coords=coords, model=None) as model:
        pm.Dirichlet("prevalence", prevalence.counts, dims="class")
        prior_sd = np.sqrt(regression.dispersion / regression.penalties[regression.families])
        coefficient = pm.Normal("coefficient", 0, prior_sd, dims=tuple(coefficient_coords))
        if regression.is_logistic:
            observed = rows.labels.astype(int)
            labels = pm.Bernoulli("labels", logit_p=values @ coefficient, observed=observed, dims="row")
            log_likelihood = pm.logp(labels, observed)
        else:
            observed = Working.of_indicators(rows.labels, len(dataset.classes)).response.T
            sd = np.sqrt(regression.dispersion)
            indicators = pm.Normal(
                "indicators", values @ coefficient.T, sd, observed=observed, dims=("row", "class")
            )
            log_likelihood = pm.logp(indicators, observed).sum(axis=1)
        if not np.allclose(weights, 1):
            pm.Potential("weighting", (weights - 1) @ log_likelihood)
    return model
