"""The figures as one compressed payload, in which an array that repeats is stored once."""

import base64
import hashlib
import json
import math
import zlib
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from studyrunner.analysis.figures.canvas import Figure, Sum
from studyrunner.analysis.glossary import heading

_SHADES = 254  # of a picture, between its own lowest and highest value; 255 is "missing"
_PICTURE = 1000  # values, from which an array of colours counts as one


class _Arrays:
    def __init__(self) -> None:
        self.entries: list[dict[str, Any]] = []
        self.blob = bytearray()
        self._known: dict[bytes, int] = {}
        self._digests: dict[int, tuple[object, bytes]] = {}  # held, so that no id is used twice

    def add(self, values: NDArray[Any], is_colour: bool) -> dict[str, int]:
        if id(values) not in self._digests:
            digest = hashlib.sha1(np.ascontiguousarray(values).data, usedforsecurity=False)
            self._digests[id(values)] = values, digest.digest()
        key = self._digests[id(values)][1] + repr((values.shape, is_colour)).encode()
        if key not in self._known:
            self._known[key] = len(self.entries)
            entry: dict[str, Any] = {"shape": values.shape, "start": len(self.blob)}
            finite = np.isfinite(values)
            if is_colour and values.size >= _PICTURE and finite.any():
                low, high = float(values[finite].min()), float(values[finite].max())
                entry |= {"low": low, "step": (high - low) / _SHADES or 1}
                shades = np.where(finite, np.rint((values - low) / entry["step"]), 255)
                self.blob += shades.astype(np.uint8).tobytes()
            else:
                self.blob += values.astype("<f8").tobytes()
            self.entries.append(entry)
        return {"array_number": self._known[key]}

    def _base(self, base: Any, key: str) -> Any:
        """The last is the mean field, which is kept exact: it may be far larger than the rest."""
        return self.replace(base, key if isinstance(base, Sum) else "")

    def replace(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {k: self.replace(v, k) for k, v in value.items() if v is not None}
        if isinstance(value, Sum):
            return {"sum": [self.replace(value.values, key), self._base(value.base, key)]}
        if isinstance(value, pd.DataFrame):
            columns = [{"name": name, "heading": heading(name)} for name in value.columns]
            return {"columns": columns, "rows": self.replace(value.to_numpy(object).tolist())}
        if isinstance(value, np.ndarray):
            return self.add(value, key in ("z", "color"))
        if isinstance(value, list | tuple):
            return [self.replace(item) for item in value]
        value = value.item() if isinstance(value, np.generic) else value
        return None if isinstance(value, float) and not math.isfinite(value) else value


def pack(figures: list[Figure], **more: Any) -> str:
    """Base64 of a zlib stream: the JSON's length in four bytes, the JSON, then the arrays."""
    arrays = _Arrays()
    described = [
        {
            "choices": figure.choices,
            "keys": list(figure.plots),
            "plots": arrays.replace(list(figure.plots.values())),
        }
        for figure in figures
    ]
    contents = {"figures": described, **arrays.replace(more), "arrays": arrays.entries}
    head = json.dumps(contents, separators=(",", ":")).encode()
    whole = len(head).to_bytes(4, "little") + head + arrays.blob
    return base64.b64encode(zlib.compress(whole, 3)).decode()
