"""What the unlabelled rows' own features say of a model: how well it explains them, and whether they refute it."""

import numpy as np

from pmdecide._math.arrays import TINY, Floats, Ints
from pmdecide._math.misfit import misfit
from pmdecide._models.unlabelled.em import Evidence, Totals

_REFUTING = 5.0  # standard deviations of a sum of squares, whose tail is far longer than a normal's


def information_criterion(evidence: Evidence, mode: Totals) -> float:
    """Schwarz's (1978), among covariance types. Greater is better."""
    rows = evidence.unlabelled
    d = len(rows.x)
    in_a_matrix = d * (d + 1) / 2
    n_parameters = {
        "spherical": 1,
        "shared": in_a_matrix,
        "diagonal": rows.n_classes * d,
        "full": rows.n_classes * in_a_matrix,
    }[evidence.spec.covariance_type]
    return evidence.log_likelihood_of_all(mode) - n_parameters * np.log(len(rows)) / 2


def is_refuted(evidence: Evidence, mode: Totals) -> bool:
    """Whether the rows that fall to each class have moments that the model cannot account for."""
    rows = evidence.unlabelled
    typical = evidence.posterior(mode.moments).typical()
    d = len(rows.x)
    responsibilities = evidence.expectation(mode).responsibilities
    level_shares = evidence.by_factor(rows.within_factors(mode.levels))
    total = np.zeros((2, 3))
    for k, shares in enumerate(responsibilities):
        group = 0 if typical.shared else k
        sd = typical.sd[0, group]
        residuals = [(rows.x - typical.mean[0, k, :, None]) / sd[:, None]]
        residuals += [
            _of_one_level(codes, table, k) for codes, table in zip(rows.codes, level_shares, strict=True)
        ]
        correlation = np.eye(d + len(level_shares))
        if not typical.independent:
            correlation[:d, :d] = typical.covariance[0, group] / np.outer(sd, sd)
        total += misfit(np.vstack(residuals), correlation, shares, d)
    sums, variances = total
    return bool((sums / np.sqrt(variances + TINY)).max() > _REFUTING)


def _of_one_level(codes: Ints, shares: Floats, k: int) -> Floats:
    """The standardised indicator `(1, n)` of class k's commonest level, under `shares` `(K, L)`."""
    level = shares[k].argmax()
    share = shares[k, level]
    return np.where(codes >= 0, ((codes == level) - share) / np.sqrt(share * (1 - share)), np.nan)[None]
