"""`Policy`: a frozen rule, to be run on each new batch or row."""

from os import PathLike
from typing import cast

from pmdecide._data.frames import is_dask
from pmdecide._decisions.frozen import FrozenRule
from pmdecide._decisions.loss import Loss
from pmdecide._messages import counted, listed, quoted
from pmdecide._models.fitted import FittedModel
from pmdecide._models.predictions import ModelPredictions
from pmdecide._public.decisions import Decisions
from pmdecide._public.display import Displayed, Section, Sections, shares_line
from pmdecide._public.evaluation import Evaluation
from pmdecide._public.fit import Fit
from pmdecide._public.known import Known
from pmdecide._public.lazy import LazyDecisions
from pmdecide._public.watching import watched
from pmdecide._storage import file as storage
from pmdecide._types import Column, Table

_MOST_FEATURES_LISTED = 30


class Policy(Displayed):
    """A fit, a loss, a prevalence and any limits, frozen. Made by `Decisions.policy` or `load`.

    Each row's action depends on that row alone. A capacity has become the price of a place.

    Examples:
        >>> model = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
        >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
        >>> model.decide(pd.DataFrame({"x": [-1.0, 0.5, 2.0]}), loss).policy()
        Policy: for each row, the action of least expected cost
        The rule
          'wait' if P(ill) is below 0.1
          'treat' if P(ill) is above 0.1
        ...
    """

    def __init__(self, fitted: FittedModel, rule: FrozenRule) -> None:
        self._fitted = fitted
        self._rule = rule

    @property
    def fit(self) -> Fit | Known:
        """The model, which can say whether rows are novel or have drifted.

        Examples:
            >>> pmd.known({"well": 0, "ill": 2}, covariances=1).decide([[1.0]]).policy().fit.classes
            ['well', 'ill']
        """
        fitted = self._fitted
        return Known(fitted) if fitted.known else Fit(fitted)

    @property
    def loss(self) -> Loss:
        """The costs, without surcharges or prices.

        Examples:
            >>> pmd.known({"well": 0, "ill": 2}, covariances=1).decide([[1.0]]).policy().loss.table.shape
            (2, 2)
        """
        return self._rule.loss

    def decide(self, new: Table) -> Decisions:
        """Apply the rule.

        Args:
            new: The rows, as for `Fit.decide`. One row may be a mapping or a Series.

        Returns:
            The decisions; for a Dask DataFrame, `LazyDecisions`.

        Examples:
            >>> model = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
            >>> policy = model.decide(pd.DataFrame({"x": [0.5, 2.0, 3.0]}), capacity={"ill": 1}).policy()
            >>> policy.decide({"x": 2.0}).actions.item(), policy.decide({"x": 3.5}).actions.item()
            ('well', 'ill')
        """
        rule = self._rule
        if is_dask(new):
            return cast(Decisions, LazyDecisions(self._fitted, rule, new))
        predictions = ModelPredictions.read(self._fitted, new, rule.unmeasured or None).kept()
        return watched(rule.solve(predictions), predictions, rule)

    def evaluate(
        self,
        new: Table,
        truth: Column,
        *,
        reweight: bool = True,
        by: Column | None = None,
        weights: Column | None = None,
        groups: Column | None = None,
    ) -> Evaluation:
        """Find whether the rule still costs what it promised when it was frozen.

        Args:
            new: The rows.
            truth: Their true classes, as for `Decisions.evaluate`.
            reweight: As for `Decisions.evaluate`.
            by: As for `Decisions.evaluate`.
            weights: As for `Decisions.evaluate`.
            groups: As for `Decisions.evaluate`.

        Returns:
            The evaluation of its decisions, with `.as_promised` and `.since_frozen`.

        Examples:
            >>> birds = pmd.datasets.penguins().sample(frac=1, random_state=0)
            >>> policy = pmd.fit(birds[:200], "species", pmd.Gaussian("shared")).decide_left_out().policy()
            >>> policy.evaluate(birds[200:], "species").as_promised
            True
        """
        return self.decide(new).evaluate(truth, reweight=reweight, by=by, weights=weights, groups=groups)

    def save(self, path: str | PathLike[str], *, allow_few_rows: bool = False) -> None:
        """Write one netCDF file, which `load` opens. As with a fit, it holds no code and no training row.

        Args:
            path: The file. An interrupted save leaves an old one whole.
            allow_few_rows: As for `Fit.save`.

        Examples:
            >>> birds = pmd.datasets.penguins()
            >>> pmd.fit(birds, "species", pmd.Gaussian("diagonal")).decide(birds).policy().save("rule.nc")
            >>> pmd.load("rule.nc").decide(birds[:2]).actions.tolist()
            ['Adelie', 'Adelie']
        """
        if self._fitted.known:
            raise TypeError(
                "A policy on known parameters is not saved. Keep the call or the fit that made it."
            )
        storage.save(self._fitted, path, False, allow_few_rows, self._rule)

    def _display(self) -> tuple[str, Sections]:
        rule = self._rule
        fitted = self._fitted
        shares = fitted.model.prevalence.mean if rule.prevalence.shares is None else rule.prevalence.shares
        used = [name for name in fitted.schema.columns if name not in rule.unmeasured]
        learned = "" if fitted.summary is None else f", learned from {counted(fitted.summary.n_rows, 'row')}"
        sections: list[Section] = [
            ("The rule", self._rule_lines()),
            ("Costs, by true class", rule.loss._as_text().rename_axis(columns=None)),
            ("Added to those costs in choosing", rule.charges_in_words()),
            ("Prevalence", [shares_line(fitted.classes, shares)]),
            (
                f"Probabilities{learned}",
                [f"From {listed(used, _MOST_FEATURES_LISTED) or 'the prevalence alone'}"],
            ),
        ]
        if rule.promise is not None:
            cost, low, high, n_rows = rule.promise
            line = f"{cost:.4g} per row (89% interval {low:.4g} to {high:.4g}), from {counted(n_rows, 'row')}"
            sections.append(("Promised cost", [line]))
        title = "Policy: for each row, the action of least expected cost"
        return title, [(heading, body) for heading, body in sections if len(body)]

    def _rule_lines(self) -> list[str]:
        """Thresholds, where two classes and one table of costs give any."""
        rule = self._rule
        classes = rule.classes
        charges = rule.surcharges + rule.prices[:, None]
        if len(classes) != 2 or rule.loss._costs.varies_by_row:
            return ["Weigh each action's costs by the row's class probabilities, and take the least."]
        ranges = rule.loss._surcharged(classes, charges).thresholds()
        return [
            f"{quoted(action)} {_when(str(ranges.columns.name), low, high)}"
            for action, low, high in ranges.itertuples()
        ]


def _when(probability: str, low: float, high: float) -> str:
    if not high > low:
        return "never"
    if low == 0:
        return "always" if high == 1 else f"if {probability} is below {high:.4g}"
    if high == 1:
        return f"if {probability} is above {low:.4g}"
    return f"if {probability} is from {low:.4g} to {high:.4g}"


def load(path: str | PathLike[str]) -> Fit | Policy:
    """Open a saved fit or policy. Nothing in the file is run as code.

    Args:
        path: A file that `Fit.save` or `Policy.save` wrote, in this release or an earlier one.

    Returns:
        The fit, or the policy.

    Examples:
        >>> pmd.fit(pmd.datasets.penguins(), "species", pmd.Gaussian("diagonal")).save("birds.nc")
        >>> pmd.load("birds.nc").classes
        ['Adelie', 'Chinstrap', 'Gentoo']
    """
    fitted, rule = storage.load(path)
    return Fit(fitted) if rule is None else Policy(fitted, rule)
