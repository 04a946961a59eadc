"""The leave-one-out log score of the labels, in the form that ArviZ compares."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from pmdecide._math.arrays import Floats
from pmdecide._models.fitted import FittedModel
from pmdecide._models.held_out import held_out_predictions, training_rows
from pmdecide._models.predictions import ModelPredictions
from pmdecide._models.reweighted import good_pareto_k

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDDataLOO


def loo(fitted: FittedModel) -> "ELPDDataLOO":
    from arviz_stats.utils import ELPDDataLOO

    training, (left_out, _, pareto_k) = training_rows(fitted, "`loo`"), held_out_predictions(fitted)
    weights = np.ones(len(training)) if training.weights is None else training.weights

    def scores(probabilities: Floats) -> Floats:
        return weights * np.log(np.maximum(probabilities[training.labels, np.arange(len(training))], 1e-300))

    def by_row(values: Floats, name: str) -> xr.DataArray:
        return xr.DataArray(values, {"row": training.rows.index.to_flat_index().rename(None)}, "row", name)

    pointwise, good_k = scores(left_out), good_pareto_k(fitted.sampling.size)
    return ELPDDataLOO(
        elpd=float(pointwise.sum()),
        se=float(np.sqrt(len(pointwise) * pointwise.var())),
        p=float((scores(ModelPredictions(fitted, training.rows).probabilities(None)) - pointwise).sum()),
        n_samples=fitted.sampling.size,
        n_data_points=len(pointwise),
        scale="log",
        warning=pareto_k is not None and bool((pareto_k > good_k).any()),
        good_k=None if pareto_k is None else good_k,
        elpd_i=by_row(pointwise, "elpd_i"),
        pareto_k=None if pareto_k is None else by_row(pareto_k, "pareto_k"),
    )
