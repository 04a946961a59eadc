"""Every kind of model and of spec. Importing a kind registers it, so that a saved fit of that kind opens."""

from pmdecide._models.auto.spec import Auto
from pmdecide._models.ensemble.model import Ensemble
from pmdecide._models.gaussian.conjugate import ConjugateModel
from pmdecide._models.gaussian.known import KnownModel
from pmdecide._models.kernel.model import KernelModel
from pmdecide._models.mixture.model import MixtureModel
from pmdecide._models.mixture.spec import Mixture
from pmdecide._models.named import Gaussian, StudentT
from pmdecide._models.sampled.model import SampledModel
from pmdecide._models.unlabelled.model import SemiSupervisedModel

__all__ = [
    "Auto",
    "ConjugateModel",
    "Ensemble",
    "Gaussian",
    "KernelModel",
    "KnownModel",
    "Mixture",
    "MixtureModel",
    "SampledModel",
    "SemiSupervisedModel",
    "StudentT",
]
