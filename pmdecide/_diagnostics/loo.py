"""The leave-one-out log score of the labels, in the form that ArviZ compares."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from pmdecide._math.arrays import TINY, Floats
from pmdecide._models.fitted import FittedModel
from pmdecide._models.leave_one_out import good_pareto_k
from pmdecide._models.predictions import ModelPredictions

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDDataLOO


def loo(fitted: FittedModel) -> "ELPDDataLOO":
    from arviz_stats.utils import ELPDDataLOO

    dataset = fitted.training_rows("`loo`")
    rows = dataset.rows
    left_out = fitted.left_out

    def log_scores(probabilities: Floats) -> Floats:
        return dataset.given_weights * np.log(np.maximum(left_out.of_label(probabilities), TINY))

    def by_row(values: Floats, name: str) -> xr.DataArray:
        return xr.DataArray(values, {"row": rows.index.to_flat_index().rename(None)}, "row", name)

    pointwise = log_scores(left_out.probabilities)
    in_sample = log_scores(ModelPredictions(fitted, rows).probabilities(None))
    pareto_k = left_out.pareto_k
    good_k = good_pareto_k(fitted.sampling.size)
    return ELPDDataLOO(
        elpd=float(pointwise.sum()),
        se=float(np.sqrt(len(pointwise) * pointwise.var())),
        p=float((in_sample - pointwise).sum()),
        n_samples=fitted.sampling.size,
        n_data_points=len(pointwise),
        scale="log",
        warning=pareto_k is not None and bool((pareto_k > good_k).any()),
        good_k=None if pareto_k is None else good_k,
        elpd_i=by_row(pointwise, "elpd_i"),
        pareto_k=None if pareto_k is None else by_row(pareto_k, "pareto_k"),
    )
