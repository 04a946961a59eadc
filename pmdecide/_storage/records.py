"""The records of the file format, by name: their classes and their fields.

These names are the format. To change one, raise the version in `file.py` and migrate older files.
"""

from typing import Any

from pmdecide._data.dataset import Dataset, DataSummary
from pmdecide._data.features import FeatureTable
from pmdecide._data.schema import Schema
from pmdecide._math.conjugate import NormalGamma, NormalWishart
from pmdecide._math.densities import MultivariateT
from pmdecide._math.moments import Moments
from pmdecide._math.parameters import Parameters
from pmdecide._math.transforms import NormalScores, Transform
from pmdecide._models.design import Design
from pmdecide._models.fitted import FittedModel
from pmdecide._models.member import Member, MemberSpec, Statistics
from pmdecide._models.novelty import NoveltyDetector
from pmdecide._models.posteriors import AugmentedPosterior, ExactPosterior
from pmdecide._models.priors import PartialPrior, PooledPrior
from pmdecide._models.proportions import Proportions
from pmdecide._models.sampled import SampledPosterior
from pmdecide._models.sampling import Sampling
from pmdecide._models.specs import Auto, ConjugatePrior, Gaussian, PyMCPrior, StudentT

RECORDS: dict[str, tuple[Any, str]] = {
    "fit": (
        FittedModel,
        "model schema classes members weights prevalence sampling census training stored_envelope stored_check "
        "stored_mix notes",
    ),
    "auto": (Auto, ""),
    "gaussian": (Gaussian, "covariance prior transform calibrate"),
    "student_t": (StudentT, "covariance prior transform calibrate"),
    "conjugate_prior": (ConjugatePrior, "mean mean_strength scale dof class_counts"),
    "written_prior": (PyMCPrior, "text"),
    "schema": (Schema, "numeric categorical"),
    "sampling": (Sampling, "chains draws seed progressbar"),
    "census": (DataSummary, "n_rows class_counts level_counts low high"),
    "proportions": (Proportions, "mean counts prior_counts draws"),
    "member": (Member, "recipe posterior levels statistics"),
    "recipe": (MemberSpec, "structure design prior tails temper temper_sd"),
    "design": (Design, "schema numeric factors indicators transform"),
    "transform": (Transform, "logged powered centre scale power"),
    "normal_scores": (NormalScores, "knots scores scale"),
    "stated_prior": (PartialPrior, "mean strength scale dof"),
    "pooled_prior": (PooledPrior, "borrow shrink"),
    "statistics": (Statistics, "observed completed lost last_shape scale_ratio"),
    "moments": (Moments, "count mass mean scatter"),
    "exact_posterior": (ExactPosterior, "conjugate"),
    "augmented_posterior": (AugmentedPosterior, "conjugate tails completions"),
    "sampled_posterior": (
        SampledPosterior,
        "parameters structure variables sample_stats priors troubles closed_form",
    ),
    "normal_wishart": (NormalWishart, "mean strength scale dof"),
    "normal_gamma": (NormalGamma, "mean strength scale dof"),
    "parameters": (Parameters, "mean factor tails"),
    "ellipsoids": (MultivariateT, "mean factor dof inflation"),
    "envelope": (NoveltyDetector, "design shape limit"),
    "training": (Dataset, "schema classes rows labels weights"),
    "rows": (FeatureTable, "index names numbers codes fences"),
}
