"""Each training row's predictive density with that row taken out of the posterior, in closed form."""

from typing import NamedTuple, Self

import numpy as np

from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._math.conjugate import NormalGamma, NormalWishart, after_losing, combined_dof
from pmdecide._math.densities import MultivariateT, radial_log_density, student_log_constant
from pmdecide._math.missing import MissingPattern

LEAST_REMAINDER = 1e-12  # the least share of a strength or a scale that may remain, against rounding
_LEAST_DOF = 2.0  # missing cells never make a predictive's tails heavier than this


class Downdate(NamedTuple):
    """Rows `x` `(d, n)`, and how much of its class's count (`taken`) and `mass` leaves with each.

    Both are `(n,)`, or `(1,)` if all rows agree. They are zero for rows that the posterior never saw.
    """

    x: Floats
    labels: Ints
    taken: Floats
    mass: Floats
    missing: MissingPattern | None

    @classmethod
    def of(cls, x: Floats, labels: Ints, taken: Floats, mass: Floats | None = None) -> Self:
        if (taken == taken[:1]).all():
            taken = taken[:1]
        return cls(x, labels, taken, taken if mass is None else mass, MissingPattern.of(x.T))


class StudentTerms(NamedTuple):
    """A multivariate t for each class and row: the `squared` distance and `log_det` of its scale, `(K, n)`.

    Its degrees of freedom, `(K, n)` or `(K, 1)`, depend on whether the row `is_member` of the class.
    """

    squared: Floats
    log_det: Floats
    n_observed: Ints
    is_member: Bools
    member_dof: Floats
    other_dof: Floats

    def log_density(self, nu: float | None = None) -> Floats:
        member_dof = combined_dof(self.member_dof, nu)
        other_dof = combined_dof(self.other_dof, nu)
        member_constant = student_log_constant(member_dof, self.n_observed)
        other_constant = student_log_constant(other_dof, self.n_observed)
        constant = np.where(self.is_member, member_constant, other_constant)
        dof = np.where(self.is_member, member_dof, other_dof)
        return constant - 0.5 * (self.log_det + (dof + self.n_observed) * np.log1p(self.squared / dof))


def _is_member(labels: Ints, n_classes: int) -> Bools:
    return labels == np.arange(n_classes)[:, None]


def wishart_terms(posterior: NormalWishart, rows: Downdate, pooling: float, lost: Floats) -> StudentTerms:
    """Taking a row out is a rank-one downdate of its class's scale, and `pooling` times that of the others'.

    The inverse and the determinant follow by the formula of Sherman and Morrison (1950). `lost`
    `(K, 1)` is as in `NormalWishart.thinned`.
    """
    n_classes, d = posterior.mean.shape
    is_member = _is_member(rows.labels, n_classes)
    strength = posterior.strength[rows.labels, 0]
    remaining = np.maximum(strength - rows.mass, LEAST_REMAINDER * strength)
    stretch = strength / remaining  # the class's mean moves away from the row, by this factor

    to_class, between, to_own_class, log_det = _inner_products(posterior, rows)
    downdate = np.where(is_member, 1.0, pooling) * (rows.mass * stretch)
    determinant_ratio = np.maximum(1 - downdate * to_own_class, LEAST_REMAINDER)
    squared = (to_class + downdate * between**2 / determinant_ratio) * np.where(is_member, stretch**2, 1.0)

    spare_dof = np.broadcast_to(posterior.spare_dof, (n_classes, 1))
    member_dof = np.maximum(spare_dof - rows.taken, LEAST_REMAINDER)  # a heavy row outweighs other classes
    other_dof = spare_dof - pooling * rows.taken
    strengths = np.where(is_member, remaining, posterior.strength)
    if lost.any():
        strengths = after_losing(strengths, lost)
    inflation = (1 + 1 / strengths) / np.where(is_member, member_dof, other_dof)

    def thinned(dof: Floats) -> Floats:
        return np.maximum(dof - posterior.pooled(lost), np.minimum(dof, _LEAST_DOF))

    n_observed = np.array([d]) if rows.missing is None else d - rows.missing.per_row
    log_det = log_det + np.log(determinant_ratio) + n_observed * np.log(inflation)
    return StudentTerms(
        squared / inflation, log_det, n_observed, is_member, thinned(member_dof), thinned(other_dof)
    )


def _inner_products(posterior: NormalWishart, rows: Downdate) -> Floats:
    """rᵀr, rᵀu, uᵀu and log det of the scale, `(4, K, n)`.

    r is a row's residual from class k and u that from its own class, both whitened by class k's scale.
    """
    scale = posterior.metric
    x = np.ascontiguousarray(rows.x.T)
    own_residuals = x - posterior.mean[rows.labels]
    products = np.empty((4, len(posterior.mean), len(x)))
    for k, mean in enumerate(posterior.mean):
        if scale.group(k) == k:  # a shared scale whitens u once
            u, log_det = scale.whiten(own_residuals, k, rows.missing)
            u_squared = np.vecdot(u, u)
            white_means = (posterior.mean - mean) @ scale.whitener[k].T
        if rows.missing is None:
            r = (white_means - white_means[k]).take(rows.labels, axis=0)
            r += u
        else:
            r, _ = scale.whiten(x - mean, k, rows.missing)
        products[0, k] = np.vecdot(r, r)
        products[1, k] = np.vecdot(r, u)
        products[2, k] = u_squared
        products[3, k] = log_det
    return products


def gamma_log_density(posterior: NormalGamma, rows: Downdate) -> Floats:
    """The log densities `(K, n)` for independent features."""
    x = rows.x.T
    own_class = rows.labels, np.arange(len(x))
    observed = ~np.isnan(x)
    taken = rows.taken[:, None] * (observed if rows.missing else 1.0)
    strength = posterior.strength[rows.labels]
    remaining = np.maximum(strength - taken, LEAST_REMAINDER * strength)
    residuals = np.where(observed, x - posterior.mean[rows.labels], 0.0)
    downdate = taken * strength / remaining * residuals**2
    residuals *= strength / remaining
    inflation = 1 + 1 / remaining

    if posterior.shared:  # the row leaves the one variance of all classes
        scale = np.maximum(posterior.scale[0] - downdate.sum(axis=1), LEAST_REMAINDER * posterior.scale[0])
        unscaled = MultivariateT(posterior.mean, np.sqrt(1 + 1 / posterior.strength))
        squared, log_det, n_observed = unscaled.distances(rows.x)
        log_det = np.broadcast_to(log_det, squared.shape).copy()
        squared[own_class] = (residuals**2 / inflation).sum(axis=1)
        log_det[own_class] = (np.log(inflation) * observed).sum(axis=1)
        dof = posterior.dof - rows.taken * n_observed
        variance = scale / dof
        return radial_log_density(
            squared / variance, log_det + n_observed * np.log(variance), n_observed, dof
        )

    scale = posterior.scale[rows.labels]
    dof = posterior.dof[rows.labels] - taken
    variance = np.maximum(scale - downdate, LEAST_REMAINDER * scale) * inflation / dof
    distinct_dof, which = np.unique(dof, return_inverse=True)
    constant = student_log_constant(distinct_dof, 1)[which]
    by_cell = constant - 0.5 * (np.log(variance) + (dof + 1) * np.log1p(residuals**2 / (variance * dof)))
    log_density = posterior.predictive().log_density(rows.x)
    log_density[own_class] = (by_cell * observed).sum(axis=1)
    return log_density


def dirichlet_log_probability(
    counts: Floats, prior_counts: Floats, codes: Ints, labels: Ints, taken: Floats, own_shares: Floats | None
) -> Floats:
    """log P(level | class), `(K, n)`, from posterior `counts` `(K, L)`; zero where the code is negative.

    Where levels are pooled, a row takes only `own_shares` `(L,)` from its own, and the rest from the others.
    """
    leaving = _is_member(labels, len(counts)) * taken
    observed = codes >= 0
    levels = np.maximum(codes, 0)
    own_share = 1.0 if own_shares is None else own_shares[levels]
    of_level = np.maximum(counts[:, levels] - own_share * leaving, prior_counts[:, levels])
    of_class = counts.sum(axis=1, keepdims=True) - (counts[:, levels] - of_level) / own_share
    return np.where(observed, np.log(of_level / of_class), 0.0)


def log_prevalence(counts: Floats, labels: Ints, taken: Floats) -> Floats:
    """log P(class), `(K, n)`, from posterior `counts` `(K,)`."""
    leaving = _is_member(labels, len(counts)) * taken
    remaining = np.maximum(counts[:, None] - leaving, LEAST_REMAINDER)
    return np.log(remaining / remaining.sum(axis=0))
