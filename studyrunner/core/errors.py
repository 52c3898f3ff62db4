"""The exceptions that users are meant to see, and help with wording them."""

import difflib
import functools
import importlib
import logging
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

Key = tuple[str | int, ...]


class InputError(ValueError):
    """Bad input. `key` is the study-file setting at fault, so that its line can be named."""

    def __init__(self, message: str, key: Key = ()) -> None:
        super().__init__(message)
        self.key = key


class DamagedFileError(InputError):
    """A file that the product wrote is missing, cut short or otherwise unreadable."""

    def __init__(
        self, path: Path, remedy: str = "Restore it from a copy.", *, existed: bool = True
    ) -> None:
        super().__init__(f"{path} is {'damaged' if existed else 'missing'}. {remedy}")
        self.path, self.existed = path, existed

    def remedied(self, remedy: str) -> "DamagedFileError":
        return DamagedFileError(self.path, remedy, existed=self.existed)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        """Between processes it travels as its message."""
        return InputError, (str(self),)


class StudyError(RuntimeError):
    """The study had to stop for a reason other than its input. What was finished is kept."""


@functools.lru_cache(1000)
def warn(text: str) -> None:
    """Tell the user, once, of something that the command can get past. It goes to stderr."""
    logging.getLogger("studyrunner").warning("note: %s", text)


def suggest(name: object, known: Iterable[str]) -> str:
    """The remedy for an unknown name: its nearest match, and the known names."""
    names = list(known)
    close = difflib.get_close_matches(str(name), names, n=1)
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return (f"Did you mean '{close[0]}'? " if close else "") + f"Known: {listed or 'none'}."


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs the package '{error.name}', which comes with studyrunner's "
            f"'{extra}' extra. In studyrunner's source folder, run: pip install '.[{extra}]'"
        ) from error


def size_text(count: float) -> str:
    """A number of bytes for a message."""
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
