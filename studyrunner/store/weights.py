"""The header of a weights file, without PyTorch."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from studyrunner.core.errors import DamagedFileError
from studyrunner.core.model_spec import ModelSpec
from studyrunner.store.folder import FORMAT_VERSION


def metadata(spec: ModelSpec, outputs: int | None, latents: int | None = None) -> dict[str, str]:
    """What `read_header` reads. `latents` has the model cut to so many when it is loaded."""
    header = {"format_version": FORMAT_VERSION, "spec": asdict(spec), "outputs": outputs}
    return {"studyrunner": json.dumps(header | {"latents": latents})}


def read_header(path: Path) -> dict[str, Any]:
    """What the file says of its network. It must be as long as its table of tensors says."""
    try:
        with path.open("rb") as file:
            size, length = path.stat().st_size, int.from_bytes(file.read(8), "little")
            tensors = json.loads(file.read(min(length, size)))
        header = dict(json.loads(tensors.pop("__metadata__")["studyrunner"]))
        end = max((tensor["data_offsets"][1] for tensor in tensors.values()), default=0)
    except FileNotFoundError as error:
        raise DamagedFileError(path, existed=False) from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedFileError(path) from error
    if size != 8 + length + end:
        raise DamagedFileError(path)
    return header


def network_code(path: Path) -> str | None:
    """The `module:function` that builds the file's network, if that is a user's own."""
    name = read_header(path)["spec"]["factory"]
    return str(name) if name else None
