"""What one part of a check has to say."""

from typing import NamedTuple

from pmdecide._models.fitted import FittedModel

# Each test is this likely to fire on a model that is right; it must also find an effect that matters.
FALSE_ALARM = 0.002


class Verdict(NamedTuple):
    """What was `seen`; and, only if that is a reason not to act, its `remedy`.

    Where `seen` names training rows, `anonymous` says the same without them.
    """

    seen: str
    remedy: str | None = None
    anonymous: str | None = None


def is_auto(fitted: FittedModel) -> bool:
    """`Auto` is chosen and calibrated on the labels, so it needs only a rough fit to the features."""
    return fitted.spec is not None and fitted.spec._adapts
