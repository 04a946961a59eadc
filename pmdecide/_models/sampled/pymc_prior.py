"""What a user wrote in PyMC, as a fit holds it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, repr=False, eq=False)
class PyMCPrior:
    """A mapping of priors, or a whole model. Pickling and saving keep its `text` and drop the `objects`."""

    text: str
    objects: "Mapping[str, object] | pm.Model | None" = None

    def original(self) -> "Mapping[str, object] | pm.Model":
        if self.objects is None:
            raise ValueError(
                "This fit was pickled or saved, which keeps priors written in PyMC as text only. It predicts and "
                "decides as before; for its PyMC model, fit it again."
            )
        return self.objects

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (self.text,)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<{self.text}>"
