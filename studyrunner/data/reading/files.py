"""The files that a path or a pattern stands for."""

import glob
from dataclasses import dataclass, replace
from pathlib import Path

from studyrunner.core.errors import InputError
from studyrunner.data import numbering
from studyrunner.data.numbering import Entry


@dataclass(frozen=True)
class Member:
    file: Path
    entry: Entry


def is_series(path: str) -> bool:
    return glob.has_magic(path) and not Path(path).exists()


def _stem(file: Path) -> str:
    return file.name if file.is_dir() else file.stem


def members(path: str) -> list[Member]:
    """In order. Each is named by what tells it from the others, or else by its own name."""
    if not is_series(path):
        if not Path(path).exists():
            raise InputError(f"no such file: {path}. Paths start at the study file's folder.")
        return [Member(Path(path), Entry(path, _stem(Path(path)), ""))]
    # A folder that exists is meant literally, whatever brackets its name has.
    root = next(parent for parent in Path(path).absolute().parents if parent.is_dir())
    names = glob.glob(str(Path(path).absolute().relative_to(root)), root_dir=root, recursive=True)
    if not names:
        raise InputError(f"no file matches {path}. Paths start at the study file's folder.")
    found = []
    for entry in numbering.entries(names):
        file = root / entry.path
        name = entry.name or file.name
        name = name.removesuffix(file.name) + _stem(file) if name.endswith(file.name) else name
        found.append(Member(file, replace(entry, name=name)))
    return found


def expand(path: str) -> list[Path]:
    return [member.file for member in members(path)]


def matches_any(path: str) -> bool:
    try:
        return bool(members(path))
    except InputError:
        return False


def by_simulation(sets: list[list[Member]]) -> list[list[Member]] | None:
    """Single snapshots in their order, if their folders count the time and their names do not."""
    found = {members[0].entry.path: members[0] for members in sets}
    entries = numbering.with_time_first(found)
    return [[replace(found[entry.path], entry=entry)] for entry in entries] if entries else None


def by_time_folder(found: list[Member]) -> list[list[Member]] | None:
    """The files of each folder, if the folders are named by numbers and hold several."""
    folders: dict[str, list[Member]] = {}
    for member in found:
        folders.setdefault(member.entry.path.rpartition("/")[0], []).append(member)
    numbered = all(numbering.is_number(folder.rpartition("/")[2]) for folder in folders)
    if not numbered or len(folders) == len(found):
        return None
    return [
        [replace(member, entry=entry) for member in folders[entry.path.removesuffix("/*")]]
        for entry in numbering.entries([f"{folder}/*" for folder in folders])
    ]
