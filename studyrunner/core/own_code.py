"""Decides whether a user's `module:attribute` may be imported, and from where.

Study folders and exported models travel between people. So, unless the user says that they trust
them, nothing is imported from inside one, and a name that is read from one must be a plain function
or class in a file of the user's own.
"""

import ast
import contextlib
import importlib.machinery
import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path

from studyrunner.core.errors import InputError

_MARKS = (  # a folder that holds all the names of one of these is a study folder or a model
    ("study.json", "data"),
    ("study.json", "runs"),
    ("study.json", "points"),
    ("weights.safetensors", "description.json"),
)
_REMEDY = "If you trust it to run on this machine, pass --trust, or trust=True in Python."
_trusted = ContextVar("trusted", default=False)


@contextlib.contextmanager
def trusted(trust: bool) -> Iterator[None]:
    """Within it, if `trust`, code is imported wherever it lies and whoever names it."""
    token = _trusted.set(trust or _trusted.get())
    try:
        yield
    finally:
        _trusted.reset(token)


def enclosing_study(path: str | Path) -> Path | None:
    """The study folder or exported model that a path lies in, or leads into through a link."""
    for place in (Path(path).absolute(), Path(path).resolve()):
        for folder in (place, *place.parents):
            if any(all(os.path.lexists(folder / name) for name in names) for names in _MARKS):
                return folder
    return None


def admit(
    name: str, folders: Sequence[Path], *, named_by: Path | None, arguments: int = 3
) -> list[str]:
    """Refuse a name that needs trust. Returns those of `folders` that may go on the import path.

    `named_by` is the study folder or exported model that the name was read from, if it was. A
    function that it names must take at least so many `arguments`.
    """
    places = list(dict.fromkeys(map(str, folders)))
    if _trusted.get():
        return places
    module, _, attribute = name.partition(":")
    with searching(places):
        found = _find(module)
    source = Path(found.origin) if found and found.origin and found.has_location else None
    if source and (study := enclosing_study(source)):
        raise InputError(f"{name} would be imported from inside {study}. {_REMEDY}")
    if not found:
        raise ImportError(f"No module named '{module}'")
    if named_by and not _is_users_own(source, attribute, arguments):
        raise InputError(
            f"{named_by} names {name}, which is no network, penalty or metric in a file of your "
            f"own. {_REMEDY}"
        )
    return [place for place in places if not enclosing_study(place)]


@contextlib.contextmanager
def searching(folders: Sequence[str]) -> Iterator[None]:
    """The folders are on the import path meanwhile; last, so that they shadow nothing."""
    added = [folder for folder in folders if folder not in sys.path]
    sys.path += added
    importlib.invalidate_caches()
    try:
        yield
    finally:
        for folder in added:
            sys.path.remove(folder)


def _find(module: str) -> importlib.machinery.ModuleSpec | None:
    """Where importing the module would find it. Nothing is imported to tell."""
    top, *inner = module.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return None
    for part in inner:
        if spec is None or not spec.submodule_search_locations:
            return None
        spec = importlib.machinery.PathFinder.find_spec(part, list(spec.submodule_search_locations))
    return spec


def _is_users_own(source: Path | None, attribute: str, arguments: int) -> bool:
    """Whether the file is no installed library's, and defines such a function, or a class."""
    libraries = ("stdlib", "platstdlib", "purelib", "platlib", "scripts")
    installed = [*map(sysconfig.get_path, libraries), *site.getsitepackages()]
    installed += [site.getusersitepackages(), str(Path(__file__).parents[1])]
    if source is None or any(source.resolve().is_relative_to(Path(p).resolve()) for p in installed):
        return False
    try:
        statements = ast.parse(source.read_bytes()).body
    except (SyntaxError, ValueError):
        return False
    return any(
        statement.name == attribute
        and (isinstance(statement, ast.ClassDef) or len(statement.args.args) >= arguments)
        for statement in statements
        if isinstance(statement, ast.FunctionDef | ast.ClassDef)
    )
