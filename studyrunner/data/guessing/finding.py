"""Turns what a user points at, a folder or files that a shell listed, into one path or pattern."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from studyrunner.core.errors import InputError
from studyrunner.data import formats, numbering
from studyrunner.data.formats.arrays import Arrays, Options
from studyrunner.data.formats.companions import files_of
from studyrunner.data.guessing.evidence import pattern_of
from studyrunner.data.reading import files
from studyrunner.data.reading.parts import open_together

_DEEPEST = 6  # levels of folders


def _data_sets(folder: Path, depth: int = 0) -> Iterator[Path]:
    """The files of known kinds, and the folders that are one data set each."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or (path / "study.json").exists():
            continue
        if not path.is_dir():
            yield from [path] if path.suffix.lower() in formats.READERS else []
        elif formats.folder_reader(path):
            yield path
        elif depth < _DEEPEST:
            yield from _data_sets(path, depth + 1)


def _pattern(paths: Sequence[Path]) -> str | None:
    """One that matches these and no others."""
    if len(paths) == 1:
        return str(paths[0])
    levels = zip(*(path.parts for path in paths), strict=False)
    pattern = str(Path(*map(pattern_of, levels)))
    for candidate in (pattern, pattern.replace("*", "[0-9]*")):
        if files.matches_any(candidate) and set(files.expand(candidate)) == set(paths):
            return candidate
    return None


def _names_in(paths: Sequence[Path], options: Options) -> set[str]:
    try:
        with open_together(paths, options) as contents:
            return set(contents) if isinstance(contents, Arrays) else set()
    except InputError:
        return set()


def hold_other_fields(paths: Sequence[Path], options: Options) -> bool:
    """Whether files of one time folder hold different fields on the same points."""
    alone = _names_in(paths[:1], options)
    return bool(alone) and alone < _names_in(paths, options)


def _series(folder: Path) -> list[list[Path]]:
    """The largest first. Files that another one names, as a .pvd does, are part of that."""
    contents = {path: files_of(path) for path in _data_sets(folder)}
    named = {file for path, own in contents.items() for file in own if file != path}
    alike: dict[object, list[Path]] = defaultdict(list)
    for path in (path for path in contents if path not in named):
        alike[len(path.parts), numbering.skeleton(path.name)].append(path)
    # Files of one kind that only their words tell apart, such as low.h5 and high.h5.
    series: dict[object, list[Path]] = defaultdict(list)
    for key, paths in alike.items():
        series[(paths[0].parent, paths[0].suffix) if len(paths) == 1 else key] += paths

    def size(paths: list[Path]) -> int:
        return sum(file.stat().st_size for path in paths for file in contents[path])

    return sorted(series.values(), key=size, reverse=True)


def _in_folder(folder: Path, options: Options) -> tuple[str, list[str]]:
    found = _series(folder)
    if not found:
        raise InputError(f"{folder} holds no file of a known kind: {' '.join(formats.READERS)}.")
    chosen, *others = found
    kinds = {numbering.skeleton(path.name) for path in chosen}
    in_one_folder = len({path.parent for path in chosen}) == 1
    is_series = len(kinds) < len(chosen) and (len(chosen) > 3 or not others)
    if (
        chosen[0].suffix == ".npy"
        and in_one_folder
        and not is_series
        and (others or len(chosen) > 1)
    ):
        return str(chosen[0].parent), []  # an array in each
    for other in list(others):
        in_step = [path.parent for path in other] == [path.parent for path in chosen[: len(other)]]
        is_timed = in_step and numbering.is_number(other[0].parent.name)
        if (
            is_timed
            and hold_other_fields([chosen[0], other[0]], options)
            and _pattern(chosen + other)
        ):
            chosen += other
            others.remove(other)
    pattern = _pattern(chosen)
    if pattern is None:
        raise InputError(
            f"no pattern matches just the files like {chosen[0]}. Give one, in quotes."
        )
    return pattern, [os.path.relpath(_pattern(o) or o[0], folder) for o in others[:8]]


def path_for(given: Sequence[str], options: Options) -> tuple[str, list[str]]:
    """The path or pattern, and those of the other data in a folder."""
    paths = [Path(os.path.abspath(os.path.expanduser(path))) for path in given]
    if len(paths) == 1 and paths[0].is_dir() and not formats.folder_reader(paths[0]):
        return _in_folder(paths[0], options)
    pattern = _pattern(paths)
    if pattern is None:
        raise InputError("no pattern matches just these files. Give one, in quotes.")
    return pattern, []
