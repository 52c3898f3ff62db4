"""What all settings share: strict sections, forgiving names, and one-line complaints."""

import re
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from studyrunner.core.errors import InputError, Key, suggest
from studyrunner.settings.document import Document


def canonical(name: Any) -> Any:
    """`UAE`, `beta-vae` and `β-VAE` are `uae` and `beta_vae`."""
    if not isinstance(name, str) or ":" in name:
        return name
    name = "_".join(name.lower().replace("β", "beta").replace("-", " ").split())
    return {"betavae": "beta_vae", "lshvae": "lsh_vae"}.get(name, name)


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}.")
    return value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


T = TypeVar("T")
Name = BeforeValidator(canonical)
Number = BeforeValidator(_not_boolean)
OneOrMore = Annotated[list[T], Field(min_length=1), BeforeValidator(_listed)]
Count = Annotated[int, Field(ge=1, le=10**9), Number]
Natural = Annotated[int, Field(ge=0, le=10**9), Number]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), Number]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), Number]


class Section(BaseModel):
    """A mapping of known keys. Validators raise InputError with a key relative to the section."""

    model_config = ConfigDict(
        extra="forbid", use_attribute_docstrings=True, coerce_numbers_to_str=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if values is None:
            return {}
        for name in values if isinstance(values, dict) else ():
            if name not in cls.model_fields:
                raise InputError(f"unknown key. {suggest(name, cls.model_fields)}", (str(name),))
        return values

    @classmethod
    def from_document(cls, document: Document) -> Self:
        try:
            return cls.model_validate(document.values, context=document.folder)
        except ValidationError as errors:
            error = errors.errors()[0]
        key: Key = tuple(part for part in error["loc"] if not str(part).startswith(("<", "[")))
        cause = error.get("ctx", {}).get("error")
        if cause is not None:
            message, key = str(cause), (*key, *getattr(cause, "key", ()))
        elif error["type"] == "missing":
            message = "this key is required. Add it."
        elif error["type"] in ("model_type", "dict_type"):
            message = f"expected 'key: value' pairs, not {error['input']!r}."
        else:
            rule = error["msg"].replace("Input should", "must")
            message = f"{rule}, not {error['input']!r:.80}. Change the value."
        raise document.error(message, key)

    def plain(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        raise ValueError(f"give a unit, as in 90min or 2h, not {value!r}.")
    if match := re.fullmatch(r"(\d+\.?\d*) *(s|min|m|h|d)", value.strip().lower()):
        return float(match[1]) * {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}[match[2]]
    if match := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", value.strip()):
        return sum(
            int(n or 0) * unit for n, unit in zip(match.groups(), (86400, 3600, 60, 1), strict=True)
        )
    raise ValueError(f"expected a time such as 30s, 90min, 2h or 1-12:00:00, not {value!r}.")


def _bytes(value: Any) -> Any:
    match = re.fullmatch(r"(\d+\.?\d*) *([kmgt]?)(i?)b?", str(value).strip().lower())
    if not match or not str(value)[-1].isalpha():
        raise ValueError(f"expected a size such as 500MB or 4GiB, not {value!r}.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "))


_TEXT = WithJsonSchema({"type": "string"})
Duration = Annotated[
    float, Field(gt=0), BeforeValidator(_seconds), PlainSerializer(lambda s: f"{s:f}s"), _TEXT
]
Size = Annotated[int, BeforeValidator(_bytes), PlainSerializer(lambda n: f"{n}B"), _TEXT]
