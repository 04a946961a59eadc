"""The classical theory's quantities, as methods of every classifier."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from pmdecide._decisions.loss import as_loss
from pmdecide._math.directions import fisher_directions
from pmdecide._messages import quoted
from pmdecide._models.fitted import FittedModel
from pmdecide._public.boundary import Boundary, Polynomial
from pmdecide._public.normal import Normal
from pmdecide._theory import polynomials, risk
from pmdecide._theory.labelled import Estimate, labelled, shape_of
from pmdecide._theory.pointwise import Pointwise
from pmdecide._theory.polynomials import Given, PairBoundary
from pmdecide._theory.scope import class_position, gaussian, normal_draws, require, stated_shares
from pmdecide._theory.views import region_table


class Theory:
    """Bayesian decision theory: plain values for known parameters, and posterior draws for a fit.

    Quantities of rows come from a fit's posterior predictive, or with `draws=True` as a DataArray
    of draws. `prevalence` replaces the classifier's own. A model that lacks a closed form says so.
    """

    _fitted: FittedModel

    def _pointwise(self, prevalence: Any, draws: bool) -> Pointwise:
        return Pointwise(self._fitted, stated_shares(self._fitted, prevalence), draws)

    def _densities(self, what: str, prevalence: Any, draws: bool) -> Pointwise:
        require(self._fitted, what, ("transform", "tails", "temper"), "`.predict_proba(rows)`")
        return self._pointwise(prevalence, draws)

    def likelihood(self, new: Any, *, log: bool = False, draws: bool = False) -> Any:
        """p(x | class) in the data's units, or its logarithm; a column per class."""
        at = self._densities("the likelihood", None, draws)
        logs = at.table(new, at.log_likelihood, "class", self._fitted.classes)
        return logs if log else np.exp(logs)

    def evidence(self, new: Any, *, prevalence: Any = None, log: bool = False, draws: bool = False) -> Any:
        """p(x) = Σ P(class) p(x | class), or its logarithm."""
        at = self._densities("the evidence", prevalence, draws)
        logs = at.table(new, at.log_evidence, "evidence", None)
        return logs if log else np.exp(logs)

    def error_probability(self, new: Any, *, prevalence: Any = None, draws: bool = False) -> Any:
        """P(error | x) = 1 − max P(class | x)."""
        at = self._pointwise(prevalence, draws)
        return at.table(new, at.error_probability, "error_probability", None)

    def discriminants(
        self, new: Any, loss: Any = None, *, prevalence: Any = None, draws: bool = False
    ) -> Any:
        """ln p(x | class) + ln P(class), a column per class; under a loss, −R(action | x) per action.

        The largest is what `decide` chooses. A calibrated model tempers the first term. An average of
        members, or a model with 0/1 indicators, has no likelihood and gives ln P(class | x).
        """
        at, classes = self._pointwise(prevalence, draws), self._fitted.classes
        if loss is None:
            return at.table(new, at.discriminants, "class", classes)
        actions, costs = as_loss(loss, classes)._for(classes)
        return at.table(
            new, lambda block: -np.tensordot(costs, at.probabilities(block), 1), "action", actions
        )

    def discriminant(self, label: Hashable, *, prevalence: Any = None, given: Given = None) -> Polynomial:
        """One class's discriminant as coefficients, xᵀWx + wᵀx + w₀. `given` is as in `boundary`."""
        quadric = polynomials.discriminant(self._fitted, label, prevalence, given)
        return Polynomial(self._fitted, quadric, f"Discriminant of {quoted(label)}")

    def boundary(
        self, a: Hashable, b: Hashable, loss: Any = None, *, prevalence: Any = None, given: Given = None
    ) -> Boundary:
        """The surface on which `a` and `b` are equally good, whatever any third choice offers there.

        Args:
            a: The class or action on whose side the polynomial is positive.
            b: The other. Under a loss whose actions are not the classes, a class stands for the action
                that is best when that class is certain.
            loss: The costs. None means minimum error.
            prevalence: Replaces the classifier's own.
            given: The level of each categorical feature, or None for one that is not observed.
        """
        return Boundary(PairBoundary.of(self._fitted, a, b, loss, prevalence, given), a, b)

    def regions(
        self, loss: Any = None, *, feature: Hashable | None = None, prevalence: Any = None
    ) -> pd.DataFrame:
        """The decision regions along one feature, as intervals: `low`, `high` and `action`.

        They are those of `decide`, for any model, with every other feature integrated out.
        """
        return region_table(self._fitted, feature, loss, prevalence)

    def bayes_error(self, *, prevalence: Any = None) -> Estimate:
        """The least error rate that any rule can have, if the model is true."""
        return risk.bayes_risk(self._fitted, None, prevalence)

    def bayes_risk(self, loss: Any = None, *, prevalence: Any = None) -> Estimate:
        """The least mean cost that any rule can have, if the model is true."""
        return risk.bayes_risk(self._fitted, loss, prevalence)

    def bhattacharyya_bound(self, *, prevalence: Any = None) -> Estimate:
        """An upper bound on the Bayes error; for more than two classes, the sum over pairs."""
        return risk.error_bound(self._fitted, prevalence, optimise=False)

    def chernoff_bound(self, *, prevalence: Any = None) -> Estimate:
        """The Bhattacharyya bound with its exponent of ½ replaced by the best one."""
        return risk.error_bound(self._fitted, prevalence, optimise=True)

    def density(self, label: Hashable) -> Normal:
        """One class's normal density over the numeric features that the model uses."""
        fitted = self._fitted
        k, drawn = class_position(fitted, label), normal_draws(fitted, "a normal density").parameters
        covariance = drawn.covariance[:, min(k, drawn.factor.shape[1] - 1)]
        return Normal(
            drawn.mean[:, k], covariance, shape_of(fitted), fitted.schema, gaussian(fitted).design.numeric
        )

    def fisher(self, *, prevalence: Any = None) -> Any:
        """Fisher's discriminant directions, as the columns of a matrix A; Aᵀx projects onto them.

        There is one fewer than there are classes, the most separating first. Each has unit variance
        within the classes.
        """
        fitted = self._fitted
        draws = normal_draws(fitted, "Fisher's discriminants", prevalence)
        directions = fisher_directions(draws.parameters.mean, draws.parameters.covariance, draws.prevalence.T)
        kept = directions[:, :, : len(fitted.classes) - 1]
        return labelled(
            kept, shape_of(fitted), feature=gaussian(fitted).design.names, axis=range(kept.shape[-1])
        )
