"""The `network` setting: a name, a user's function, sizes of layers, or a list of these."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, Discriminator, Field, Tag

from studyrunner.core.architecture import NAMES
from studyrunner.core.errors import suggest
from studyrunner.settings.base import Count, Name, Section

IMPORT = r"[A-Za-z_][\w.]*:[A-Za-z_]\w*"


class Layers(Section):
    channels: list[Count] = []
    """Stride-2 convolutions, 3 wide."""
    dense: list[Count] = []
    """Hidden layers between the convolutions and the latents."""
    activation: Annotated[Literal["elu", "leaky_relu", "relu", "silu"], Name] = "elu"


def _known(name: str) -> str:
    if name not in NAMES and not re.fullmatch(IMPORT, name):
        raise ValueError(f"unknown network '{name}'. {suggest(name, NAMES)}")
    return name


def _form(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "<list>"
    return "<layers>" if isinstance(value, dict | Layers) else "<name>"


_Named = Annotated[str, Name, AfterValidator(_known), Tag("<name>")]
_Sized = Annotated[Layers, Tag("<layers>")]
_One = Annotated[
    _Named | _Sized,
    Discriminator(lambda value: "<layers>" if _form(value) == "<layers>" else "<name>"),
]
if TYPE_CHECKING:
    Networks = str | Layers | list[str | Layers]
else:
    Networks = Annotated[
        _Named | _Sized | Annotated[list[_One], Field(min_length=1), Tag("<list>")],
        Discriminator(_form),
    ]


def listed(networks: "Networks") -> list[str | Layers]:
    return networks if isinstance(networks, list) else [networks]
