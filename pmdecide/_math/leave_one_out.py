"""Each training row's predictive density with that row taken out, in closed form."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.conjugate import NormalGamma, NormalWishart, combined_dof
from pmdecide._math.densities import MultivariateT
from pmdecide._math.missing import MissingPattern

_TINY = 1e-12


class LeftOut(NamedTuple):
    """Rows `x` `(d, n)`, and how much of the class's count (`taken`) and `mass` goes with each.

    Both are `(n,)`, or `(1,)` if alike; zero for rows that the posterior never saw.
    """

    x: Floats
    labels: Ints
    taken: Floats
    mass: Floats
    gaps: MissingPattern | None

    @classmethod
    def of(cls, x: Floats, labels: Ints, count: Floats, mass: Floats | None = None) -> "LeftOut":
        missing = np.isnan(x.T)
        count = count[:1] if (count == count[:1]).all() else count
        return cls(
            x,
            labels,
            count,
            count if mass is None else mass,
            MissingPattern(missing) if missing.any() else None,
        )


class StudentTerms(NamedTuple):
    """A multivariate t for each class and row `(K, n)`: distance, log det of scale, and dof.

    `dof` is `(2, K, n or 1)`: for rows of other classes, and for the class's `own` rows.
    """

    squared: Floats
    log_det: Floats
    observed: Ints
    dof: Floats
    own: np.ndarray

    def log_density(self, tails: float | None = None) -> Floats:
        dof, size = combined_dof(self.dof, tails), self.observed
        constant = gammaln((dof + size) / 2) - gammaln(dof / 2) - size / 2 * np.log(dof * np.pi)
        constant, dof = np.where(self.own, constant[1], constant[0]), np.where(self.own, dof[1], dof[0])
        return constant - 0.5 * (self.log_det + (dof + size) * np.log1p(self.squared / dof))


def wishart_terms(posterior: NormalWishart, rows: LeftOut, borrow: float, lost: Floats) -> StudentTerms:
    """Taking a row out is a rank-one downdate of its class's scale, and `borrow` of that for the others.

    `lost` `(K, 1)` is as in `NormalWishart.thinned`.
    """
    d, labels, n_classes = len(rows.x), rows.labels, len(posterior.mean)
    shape = MultivariateT(posterior.mean, posterior.factor)
    own = labels == np.arange(n_classes)[:, None]
    strength = posterior.strength[labels, 0]
    remaining = np.maximum(strength - rows.mass, _TINY * strength)
    stretch = strength / remaining
    to_class, between, to_own, log_det = _products(shape, rows)
    downdate = np.where(own, 1.0, borrow) * (rows.mass * stretch)
    kept = np.maximum(1 - downdate * to_own, _TINY)
    squared = (to_class + downdate * between**2 / kept) * np.where(own, stretch**2, 1.0)
    spare = (
        np.broadcast_to(posterior.spare_dof, (n_classes, 1)) - np.array([[[borrow]], [[1.0]]]) * rows.taken
    )
    certainty = np.where(own, remaining, posterior.strength)
    certainty = np.maximum(certainty - lost, certainty / (1 + lost)) if lost.any() else certainty
    inflation = (1 + 1 / certainty) / np.where(own, spare[1], spare[0])
    observed = np.array([d]) if rows.gaps is None else d - rows.gaps.per_row
    log_det = log_det + np.log(kept) + observed * np.log(inflation)
    dof = np.maximum(spare - posterior.pooled(lost), np.minimum(spare, 2.0))
    return StudentTerms(squared / inflation, log_det, observed, dof, own)


def _products(shape: MultivariateT, rows: LeftOut) -> Floats:
    """With r the residual from class k and u that from the row's own: rᵀr, rᵀu, uᵀu and log det."""
    x, labels = np.ascontiguousarray(rows.x.T), rows.labels
    out = np.empty((4, len(shape.mean), len(x)))
    own_residuals = x - shape.mean[labels]
    for k, mean in enumerate(shape.mean):
        if shape.group(k) == k:
            u, log_det = shape.whiten(own_residuals, k, rows.gaps)
            to_own = np.vecdot(u, u)
        if rows.gaps is None:
            r = ((shape.mean - mean) @ shape.whitener[shape.group(k)].T).take(labels, axis=0)
            r += u
        else:
            r, _ = shape.whiten(x - mean, k, rows.gaps)
        out[0, k], out[1, k], out[2, k], out[3, k] = np.vecdot(r, r), np.vecdot(r, u), to_own, log_det
    return out


def gamma_log_density(posterior: NormalGamma, rows: LeftOut) -> Floats:
    """`(K, n)`, for independent features."""
    x, labels, each = rows.x.T, rows.labels, np.arange(len(rows.labels))
    present = ~np.isnan(x)
    taken = rows.taken[:, None] * (present if rows.gaps else 1.0)
    strength = posterior.strength[labels]
    remaining = np.maximum(strength - taken, _TINY * strength)
    residuals = np.where(present, x - posterior.mean[labels], 0.0)
    downdate = taken * strength / remaining * residuals**2
    residuals *= strength / remaining
    if not posterior.shared:
        out = posterior.predictive().log_density(rows.x)
        scale, dof = posterior.scale[labels], posterior.dof[labels] - taken
        spread = np.maximum(scale - downdate, _TINY * scale) * (1 + 1 / remaining)
        distinct, where = np.unique(dof, return_inverse=True)
        constant = (gammaln((distinct + 1) / 2) - gammaln(distinct / 2))[where]
        cells = constant - 0.5 * (np.log(np.pi * spread) + (dof + 1) * np.log1p(residuals**2 / spread))
        out[labels, each] = (cells * present).sum(axis=1)
        return out
    scale = np.maximum(posterior.scale[0] - downdate.sum(axis=1), _TINY * posterior.scale[0])
    shape = MultivariateT(posterior.mean, np.sqrt(1 + 1 / posterior.strength))
    squared, log_det, observed = shape.distances(rows.x)
    log_det = np.broadcast_to(log_det, squared.shape).copy()
    squared[labels, each] = (residuals**2 / (1 + 1 / remaining)).sum(axis=1)
    log_det[labels, each] = (np.log1p(1 / remaining) * present).sum(axis=1)
    dof = posterior.dof[0] - rows.taken * observed
    constant = gammaln((dof + observed) / 2) - gammaln(dof / 2) - observed / 2 * np.log(np.pi * scale)
    return constant - 0.5 * (log_det + (dof + observed) * np.log1p(squared / scale))


def dirichlet_log_probability(counts: Floats, codes: Ints, labels: Ints, taken: Floats) -> Floats:
    """log P(level | class), `(K, n)`, from posterior `counts` `(K, L)`; zero where the code is negative."""
    own = (labels == np.arange(len(counts))[:, None]) * taken
    known = codes >= 0
    cells = np.where(known, counts[:, np.where(known, codes, 0)] - own, 1.0)
    return np.log(cells / np.where(known, counts.sum(axis=1, keepdims=True) - own, 1.0))


def log_prevalence(counts: Floats, labels: Ints, taken: Floats) -> Floats:
    """log P(class), `(K, n)`, from posterior `counts` `(K,)`."""
    own = (labels == np.arange(len(counts))[:, None]) * taken
    return np.log((counts[:, None] - own) / (counts.sum() - taken))
