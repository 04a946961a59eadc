"""The classical theory's quantities, as methods of every classifier."""

import numpy as np
import pandas as pd
import xarray as xr

from pmdecide._decisions.loss import LossLike
from pmdecide._math.directions import fisher_directions
from pmdecide._messages import quoted
from pmdecide._models.fitted import FittedModel
from pmdecide._public.boundary import Boundary, Polynomial
from pmdecide._public.normal import Normal
from pmdecide._theory import polynomials, risk
from pmdecide._theory.arguments import actions_and_costs, class_position, stated_shares
from pmdecide._theory.labelled import Estimate, Matrix, labelled_matrix
from pmdecide._theory.pointwise import KEEP_A_LIKELIHOOD, Pointwise
from pmdecide._theory.polynomials import GivenLevels, PairBoundary
from pmdecide._theory.scope import require_closed_form, sole_member
from pmdecide._theory.thinned import normal_draws
from pmdecide._theory.views import region_table
from pmdecide._types import ByLabel, Label, Table


class Theory:
    """Bayesian decision theory: plain values for known parameters, and posterior draws for a fit.

    Quantities of rows come from a fit's posterior predictive, or with `draws=True` as a DataArray
    of draws. `prevalence` replaces the classifier's own. A model that lacks a closed form says so.
    The terms are those of Duda, Hart and Stork (2001, chapter 2).

    Examples:
        >>> model = pmd.known({"well": 0, "ill": 2}, covariances=1)
        >>> model.boundary("well", "ill").roots
        array([1.])
        >>> round(model.bayes_error(), 4)
        0.1587
    """

    _fitted: FittedModel

    def _pointwise(self, prevalence: ByLabel[float] | None, draws: bool) -> Pointwise:
        return Pointwise(self._fitted, stated_shares(self._fitted, prevalence), draws)

    def _require_likelihood(self, what: str) -> None:
        require_closed_form(self._fitted, what, KEEP_A_LIKELIHOOD, "`.predict_proba(rows)`")

    def likelihood(
        self, new: Table, *, log: bool = False, draws: bool = False
    ) -> pd.DataFrame | xr.DataArray:
        """p(x | class), in the data's units.

        Args:
            new: The rows. Missing cells are integrated out.
            log: Whether to give the logarithm.
            draws: Whether to give its value in each draw, in place of the posterior predictive's.

        Returns:
            A column per class; with `draws`, an array by chain, draw, row and class.

        Examples:
            >>> model = pmd.known({"well": 0, "ill": 2}, covariances=1)
            >>> model.likelihood([[0.0], [1.0]]).round(3)
                well    ill
            0  0.399  0.054
            1  0.242  0.242
        """
        self._require_likelihood("the likelihood")
        pointwise = self._pointwise(None, draws)
        logs = pointwise.frame(new, pointwise.log_likelihood, "class", self._fitted.classes)
        return logs if log else np.exp(logs)

    def evidence(
        self, new: Table, *, prevalence: ByLabel[float] | None = None, log: bool = False, draws: bool = False
    ) -> pd.Series | xr.DataArray:
        """p(x) = Σ P(class) p(x | class).

        Args:
            new: The rows. Missing cells are integrated out.
            prevalence: P(class), in place of the classifier's own.
            log: Whether to give the logarithm.
            draws: Whether to give its value in each draw, in place of the posterior predictive's.

        Returns:
            A value per row; with `draws`, an array by chain, draw and row.

        Examples:
            >>> model = pmd.known({"well": 0, "ill": 2}, covariances=1)
            >>> model.evidence([[0.0], [1.0]]).round(3).tolist()
            [0.226, 0.242]
        """
        self._require_likelihood("the evidence")
        pointwise = self._pointwise(prevalence, draws)
        logs = pointwise.series(new, pointwise.log_evidence, "evidence")
        return logs if log else np.exp(logs)

    def error_probability(
        self, new: Table, *, prevalence: ByLabel[float] | None = None, draws: bool = False
    ) -> pd.Series | xr.DataArray:
        """P(error | x) = 1 − max P(class | x).

        Args:
            new: The rows. Missing cells are integrated out.
            prevalence: P(class), in place of the classifier's own.
            draws: Whether to give its value in each draw, in place of the posterior predictive's.

        Returns:
            A value per row; with `draws`, an array by chain, draw and row.

        Examples:
            >>> model = pmd.known({"well": 0, "ill": 2}, covariances=1)
            >>> model.error_probability([[0.0], [1.0]]).round(3).tolist()
            [0.119, 0.5]
        """
        pointwise = self._pointwise(prevalence, draws)
        return pointwise.series(new, pointwise.error_probability, "error_probability")

    def discriminants(
        self,
        new: Table,
        loss: LossLike | None = None,
        *,
        prevalence: ByLabel[float] | None = None,
        draws: bool = False,
    ) -> pd.DataFrame | xr.DataArray:
        """ln p(x | class) + ln P(class) for each class; under a loss, −R(action | x) for each action.

        The largest is what `decide` chooses. A calibrated model multiplies the first term by its inverse
        temperature. An average of members, or a model with 0/1 indicators, has no likelihood and gives
        ln P(class | x).

        Args:
            new: The rows. Missing cells are integrated out.
            loss: The costs, if the discriminants are to be those of actions.
            prevalence: P(class), in place of the classifier's own.
            draws: Whether to give their values in each draw, in place of the posterior predictive's.

        Returns:
            A column per class or action; with `draws`, an array by chain, draw, row, and class or action.

        Examples:
            >>> model = pmd.known({"well": 0, "ill": 2}, covariances=1)
            >>> model.discriminants([[0.0]]).round(2)
               well   ill
            0 -1.61 -3.61
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> model.discriminants([[0.0]], loss).round(2)
               wait  treat
            0 -1.07  -0.88
        """
        pointwise = self._pointwise(prevalence, draws)
        if loss is None:
            return pointwise.frame(new, pointwise.discriminants, "class", self._fitted.classes)
        actions, costs = actions_and_costs(self._fitted, loss)
        return pointwise.frame(
            new, lambda block: -pointwise.conditional_risks(block, costs), "action", actions
        )

    def discriminant(
        self, label: Label, *, prevalence: ByLabel[float] | None = None, given: GivenLevels | None = None
    ) -> Polynomial:
        """One class's discriminant as coefficients, xᵀWx + wᵀx + w₀.

        Args:
            label: The class.
            prevalence: P(class), in place of the classifier's own.
            given: The level of each categorical feature, or None for one that is not observed.
                Where a blank is evidence, None is a blank.

        Returns:
            The polynomial, which can be called on rows.

        Examples:
            >>> g = pmd.known({"well": 0, "ill": 2}, covariances=1).discriminant("ill")
            >>> g.quadratic, g.linear, round(g.constant, 2)
            (array([[-0.5]]), array([2.]), -3.61)
        """
        quadric = polynomials.discriminant(self._fitted, label, prevalence, given)
        return Polynomial(self._fitted, quadric, f"Discriminant of {quoted(label)}")

    def boundary(
        self,
        a: Label,
        b: Label,
        loss: LossLike | None = None,
        *,
        prevalence: ByLabel[float] | None = None,
        given: GivenLevels | None = None,
    ) -> Boundary:
        """The surface on which `a` and `b` are equally good, whatever any third choice offers there.

        Args:
            a: The class or action on whose side the polynomial is positive.
            b: The other. Under a loss whose actions are not the classes, a class stands for the action
                that is best when that class is certain.
            loss: The costs. None means minimum error.
            prevalence: P(class), in place of the classifier's own.
            given: The level of each categorical feature, or None for one that is not observed.
                Where a blank is evidence, None is a blank.

        Returns:
            The polynomial that is zero on the surface, and the surface's shape.

        Examples:
            >>> model = pmd.known({"well": 0, "ill": 2}, covariances=1)
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> model.boundary("treat", "wait", loss).roots.round(3)
            array([-0.099])
        """
        return Boundary(PairBoundary.of(self._fitted, a, b, loss, prevalence, given), a, b)

    def regions(
        self,
        loss: LossLike | None = None,
        *,
        feature: Label | None = None,
        prevalence: ByLabel[float] | None = None,
    ) -> pd.DataFrame:
        """The decision regions along one feature, with every other feature integrated out.

        They are those of `decide`, for any model.

        Args:
            loss: The costs. None means minimum error.
            feature: The numeric feature. It may be left out if there is only one.
            prevalence: P(class), in place of the classifier's own.

        Returns:
            A row per interval, from left to right: `low`, `high` and `action`.

        Examples:
            >>> nested = pmd.known({"narrow": 0, "wide": 0}, {"narrow": 1, "wide": 9})
            >>> nested.regions().round(2)
                low  high  action
            0  -inf -1.57    wide
            1 -1.57  1.57  narrow
            2  1.57   inf    wide
        """
        return region_table(self._fitted, feature, loss, prevalence)

    def bayes_error(self, *, prevalence: ByLabel[float] | None = None) -> Estimate:
        """The least error rate that any rule can have, if the model is true.

        Args:
            prevalence: P(class), in place of the classifier's own.

        Returns:
            A float that also has its draws, its interval and its numerical error.

        Examples:
            >>> model = pmd.known({"well": 0, "ill": 2}, covariances=1)
            >>> round(model.bayes_error(prevalence={"well": 0.9, "ill": 0.1}), 4)
            0.0701
        """
        return risk.bayes_risk(self._fitted, None, prevalence)

    def bayes_risk(
        self, loss: LossLike | None = None, *, prevalence: ByLabel[float] | None = None
    ) -> Estimate:
        """The least mean cost that any rule can have, if the model is true.

        Args:
            loss: The costs. None means minimum error.
            prevalence: P(class), in place of the classifier's own.

        Returns:
            A float that also has its draws, its interval and its numerical error.

        Examples:
            >>> model = pmd.known({"well": 0, "ill": 2}, covariances=1)
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> round(model.bayes_risk(loss), 3)
            0.35
        """
        return risk.bayes_risk(self._fitted, loss, prevalence)

    def bhattacharyya_bound(self, *, prevalence: ByLabel[float] | None = None) -> Estimate:
        """An upper bound on the Bayes error: ∫ √(P(a) p(x | a) P(b) p(x | b)) dx, summed over pairs of classes.

        Args:
            prevalence: P(class), in place of the classifier's own.

        Returns:
            A float that also has its draws and its interval. With more than two classes it may exceed 1.

        Examples:
            >>> pmd.known({"well": 0, "ill": 2}, {"well": 1, "ill": 4}).bhattacharyya_bound()
            0.366148 (Bhattacharyya bound)
        """
        return risk.error_bound(self._fitted, prevalence, optimise=False)

    def chernoff_bound(self, *, prevalence: ByLabel[float] | None = None) -> Estimate:
        """The Bhattacharyya bound with its exponent of ½ replaced by the best one.

        Args:
            prevalence: P(class), in place of the classifier's own.

        Returns:
            A float that also has its draws and its interval. With more than two classes it may exceed 1.

        Examples:
            >>> model = pmd.known({"well": 0, "ill": 2}, {"well": 1, "ill": 4})
            >>> model.bayes_error() < model.chernoff_bound() < model.bhattacharyya_bound()
            True
        """
        return risk.error_bound(self._fitted, prevalence, optimise=True)

    def density(self, label: Label) -> Normal:
        """One class's normal density over the numeric features that the model uses.

        Args:
            label: The class.

        Returns:
            The density, with its moments and its geometry.

        Examples:
            >>> model = pmd.known({"a": [3, 6], "b": [3, -2]}, covariances=2)
            >>> model.density("a").mean
            array([3., 6.])
        """
        fitted = self._fitted
        k = class_position(fitted, label)
        draws = normal_draws(fitted, "a normal density")
        parameters = draws.parameters
        covariance = parameters.covariance[:, 0 if parameters.shared else k]
        return Normal(
            parameters.mean[:, k], covariance, draws.shape, fitted.schema, fitted.model.numeric_columns
        )

    def fisher(self, *, prevalence: ByLabel[float] | None = None) -> Matrix:
        """Fisher's discriminant directions, as the columns of a matrix A; Aᵀx projects onto them.

        Args:
            prevalence: P(class), in place of the classifier's own.

        Returns:
            A row per feature, and one column fewer than there are classes, the most separating first.
            Each has unit variance within the classes.

        Examples:
            >>> model = pmd.known({"a": {"u": 3, "v": 4}, "b": {"u": 0, "v": 0}}, covariances=1)
            >>> model.fisher().round(2)
                 0
            u  0.6
            v  0.8
        """
        fitted = self._fitted
        draws = normal_draws(fitted, "Fisher's discriminants", prevalence)
        directions = fisher_directions(draws.parameters.mean, draws.parameters.covariance, draws.prevalence.T)
        separating = directions[:, :, : len(fitted.classes) - 1]
        features = sole_member(fitted).design.names
        return labelled_matrix(separating, draws.shape, feature=features, axis=range(separating.shape[-1]))
