"""The files that hold a data set's values, where the file that is named only points at them."""

import glob
import json
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from studyrunner.data.formats import folder_reader, readable
from studyrunner.data.numbering import is_number

XDMF = (".xdmf", ".xmf")
_XML_INDEXES = (".pvd", ".vtm", ".pvtu", ".pvti", ".pvtr")


def collection(path: Path) -> list[tuple[float, str, Path]]:
    """The time, the block's name and the file of each entry in a .pvd or a .series file."""
    if path.suffix.lower() == ".series":
        listed = json.loads(path.read_bytes())["files"]
        return [(float(entry["time"]), "", path.parent / entry["name"]) for entry in listed]
    return [
        (
            float(entry.get("timestep", 0)),
            entry.get("name") or entry.get("group") or entry.get("part", ""),
            path.parent / entry.attrib["file"],
        )
        for entry in ElementTree.parse(path).iter("DataSet")
    ]


def named_by(path: Path) -> list[Path]:
    """The files that this one names, whether or not they exist."""
    suffix = path.suffix.lower()
    if suffix == ".series":
        return [file for _, _, file in collection(path)]
    if suffix in _XML_INDEXES:
        found = [e.get("file") or e.get("Source") for e in ElementTree.parse(path).iter()]
    elif suffix in XDMF:
        elements = list(ElementTree.parse(path).iter())
        stored = [e.text or "" for e in elements if e.get("Format") in ("HDF", "Binary")]
        found = [text.strip().rsplit(":", 1)[0] for text in stored]
        found += [element.get("href") for element in elements]
    elif suffix in (".case", ".encas"):
        lines = re.findall(r"(?m)^\s*(?:model|\w[\w ]* per \w+):(.*)", path.read_text("latin-1"))
        words = {word.strip('"') for line in lines for word in line.split()}
        patterns = (re.sub(r"\*+", "*", word) for word in sorted(words))
        found = [name for own in patterns for name in sorted(glob.glob(own, root_dir=path.parent))]
    else:
        return []
    return [path.parent / name for name in dict.fromkeys(found) if name]


def _in_folder(folder: Path) -> Iterator[Path]:
    reader = folder_reader(folder)
    if reader is None:
        yield from sorted(folder.glob("*.npy"))
        return
    for inner in sorted(folder.iterdir()):
        is_result = is_number(inner.name) or inner.name.startswith(("constant", "processor"))
        if is_result or reader != "meshes":
            yield from (file for file in (inner, *sorted(inner.rglob("*"))) if file.is_file())


def files_of(path: Path) -> list[Path]:
    """Every file whose change would change the data."""
    if path.is_dir() or path.suffix.lower() == ".foam":
        return list(_in_folder(path if path.is_dir() else path.parent))
    with readable(path):
        named = [file for file in named_by(path) if file.exists() and file != path]
    return [path, *(file for inner in named for file in files_of(inner))]
