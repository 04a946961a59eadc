"""Descriptions of models, apart from any data."""

from collections.abc import Hashable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Literal, get_args

from pmdecide._math.arrays import CovarianceType
from pmdecide._messages import listed, quoted

STRUCTURES: tuple[CovarianceType, ...] = get_args(CovarianceType.__value__)
PRIOR_NAMES = ("mean", "sd", "correlation", "prevalence", "nu")
TRANSFORMS = ("power", "log")


@dataclass(frozen=True, kw_only=True, repr=False)
class ConjugatePrior:
    """Σ ~ InvWishart(dof, scale), μ ~ N(mean, Σ / mean_strength), prevalence ~ Dirichlet(class_counts).

    Values are in the data's units. Each may also be a mapping by class. What is left out gets a weak
    default that follows the data's scale. Under `"diagonal"` and `"spherical"`, each variance is a
    one-dimensional InvWishart(dof, s), with s its entry on the diagonal of `scale`, or their mean.

    Args:
        mean: A number, a mapping or Series by feature, or an array in the order of the numeric
            columns. Default: the mean of all rows.
        mean_strength: How many rows the prior on a mean is worth. Default: 0.01, or less where
            classes lie far apart.
        scale: A matrix (an array, or a DataFrame labelled by feature), or its diagonal, given as
            `mean` is. Default: what makes the prior mean of Σ the diagonal of pooled variances.
        dof: Degrees of freedom. Default: the number of features plus 2; 3 for independent features.
        class_counts: Rows of each class that the prior on prevalence is worth. Default: 1.
    """

    mean: Any = None
    mean_strength: Any = None
    scale: Any = None
    dof: Any = None
    class_counts: Any = None

    def __repr__(self) -> str:
        given = (f"{f.name}={value!r}" for f in fields(self) if (value := getattr(self, f.name)) is not None)
        return f"ConjugatePrior({', '.join(given)})"


@dataclass(frozen=True, repr=False, eq=False)
class PyMCPrior:
    """How a fit holds what was written in PyMC. Pickling keeps the `text` and drops the `original`."""

    text: str
    original: Any = None

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (self.text,)

    def __deepcopy__(self, memo: dict[int, Any]) -> "PyMCPrior":
        return self

    def __repr__(self) -> str:
        return f"<{self.text}>"


@dataclass(frozen=True, repr=False)
class Gaussian:
    """The textbook model: numeric features are normal, and others categorical, given the class.

    Args:
        covariance: `"spherical"` (one σ²I), `"shared"` (one Σ), `"diagonal"` (independent
            features, per class) or `"full"` (a Σ per class).
        prior: A `ConjugatePrior`; or PyMC distributions, sampled by NUTS, under any of the keys
            `"mean"`, `"sd"`, `"correlation"` and `"prevalence"`, as in `{"sd": pm.HalfNormal.dist(5)}`.
            The default is weak and follows the data's scale.
        transform: `"power"` or `"log"`, for all numeric features or by column, as in
            `{"insulin": "log"}`. Means and covariances are then those of the transformed features.
        calibrate: Temper the likelihood by the factor that scores best on rows left out.
    """

    covariance: CovarianceType = "full"
    _: KW_ONLY
    prior: Any = None
    transform: Literal["power", "log"] | Mapping[Hashable, str] | None = None
    calibrate: bool = False

    def __post_init__(self) -> None:
        if self.covariance not in STRUCTURES:
            raise ValueError(
                f"`covariance` must be one of {listed(STRUCTURES)}, not {quoted(self.covariance)}."
            )
        kinds = self.transform.values() if isinstance(self.transform, Mapping) else [self.transform]
        for kind in kinds:
            if kind not in (None, *TRANSFORMS):
                raise ValueError(f"A transform must be one of {listed(TRANSFORMS)}, not {quoted(kind)}.")

        if isinstance(self.prior, Mapping):
            self._check_prior_names()
            if "power" in kinds and {"mean", "sd"} & {*self.prior}:
                raise ValueError(
                    "Priors on 'mean' and 'sd' are in the data's units, which a fitted power transform changes. "
                    "Leave them out, or use 'log' and state them on the log scale."
                )
        elif not isinstance(self.prior, ConjugatePrior | PyMCPrior | None):
            raise TypeError(
                "`prior` must be a `ConjugatePrior`, or a mapping such as `{'mean': pm.Normal.dist(0, 10)}`; "
                f"it is {self.prior!r}."
            )

    def _check_prior_names(self) -> None:
        absent = {
            "correlation": self.covariance in ("spherical", "diagonal"),
            "nu": not isinstance(self, StudentT),
        }
        names = [name for name in PRIOR_NAMES if not absent.get(name)]
        if unknown := [name for name in self.prior if name not in names]:
            raise ValueError(
                f"{type(self).__name__}({self.covariance!r}) takes no prior on {listed(unknown)}, "
                f"only on {listed(names)}."
            )

    @property
    def conjugate(self) -> bool:
        """Whether the posterior can be drawn from without NUTS."""
        return not isinstance(self, StudentT) and (isinstance(self.prior, ConjugatePrior) or not self.prior)

    def __repr__(self) -> str:
        options = [(f.name, getattr(self, f.name)) for f in fields(self)[1:]]
        given = [f"{name}={value!r}" for name, value in options if value is not None and value is not False]
        return f"{type(self).__name__}({', '.join([repr(self.covariance), *given])})"


@dataclass(frozen=True, repr=False)
class StudentT(Gaussian):
    """The heavy-tailed model: numeric features are multivariate Student-t given the class.

    It takes the arguments of `Gaussian`, and is sampled by NUTS. `covariance` and `sd` are those of
    the scale matrix. One number of degrees of freedom, `nu`, is learned for all classes; its prior
    is Gamma(2, 0.1) unless `prior` has the key `"nu"`, with a distribution or a fixed number.
    """


@dataclass(frozen=True)
class Auto:
    """The default model: a weighted average of a few calibrated fits, with nothing to tune.

    The members differ in how far they pool covariances, in their transform and in their tails. They
    are chosen and weighted by how well they predict the labels of rows left out; see `Fit.members`.
    """


type Model = Gaussian | Auto
