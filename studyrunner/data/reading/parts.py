"""The pieces that a data set is stored in: files, their groups or steps, or runs of table rows."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from studyrunner.core.errors import InputError, suggest
from studyrunner.data import formats, names, numbering
from studyrunner.data.formats.arrays import UNNAMED, Array, Arrays, Options, Steps, as_arrays
from studyrunner.data.formats.memory import IN_MEMORY
from studyrunner.data.reading import files, tables
from studyrunner.data.reading.files import Member
from studyrunner.settings.data import GRID_AXES, Data

_MOST_CANDIDATES = 8  # for one role; a file may repeat a name in thousands of groups


@dataclass(frozen=True, kw_only=True)
class Part:
    label: str
    load: Callable[[], Arrays]
    name: str = ""  # of the simulation, if the part is a whole one
    family: str = ""  # the name of the simulation, if the part is one of its pieces
    of: int = 0  # about how many parts there are; 0 if the data is all in this one
    is_step: bool = False  # whether it is known to be one snapshot
    named_time: float | None = None  # what the name of its file or group says
    number: float | None = None  # in that name
    enclosing: Sequence[Arrays] = ()  # the groups around it, and last the whole file
    wildcard: str = ""  # what the last * in `groups` stands for

    @cached_property
    def arrays(self) -> Arrays:
        return self.load()

    def _own_name(self, name: str) -> str:
        return (name.replace("*", self.wildcard) if self.wildcard else name).lstrip("/")

    def owns(self, name: str) -> bool:
        """Whether the array is the part's own, rather than shared with the rest of its file."""
        scopes = (self.arrays, *self.enclosing[:-1])
        is_own = any(scope.spelled(self._own_name(name)) in scope for scope in scopes)
        return is_own or ("*" in name and self.find(name) is not None)

    def find(self, name: str) -> Array | None:
        name = self.arrays.spelled(self._own_name(name))
        for scope in (self.arrays, *self.enclosing):
            if name in scope:
                with formats.readable(f"'{name}' in {self.label}"):
                    return scope[name]
        return None

    def get(self, name: str, *key: str) -> Array:
        array = self.find(name)
        if array is None:
            kind = "column" if self.arrays.is_table else "array"
            problem = f"{self.label} has no {kind} '{name}'. {suggest(name, self.arrays)}"
            raise InputError(problem, ("data", *key))
        if not (array.is_real or (array.is_complex and key == ("fields",))):
            problem = f"'{name}' in {self.label} holds {array.values.dtype}, not real numbers."
            raise InputError(array.problem or problem, ("data", *key))
        return array

    def hinted(self, hint: str) -> Iterator[str]:
        """The arrays whose names suggest an axis, or "id", or "valid"; the nearest first."""
        for scope in (self.arrays, *self.enclosing):
            yield from scope.by_hint.get(hint, ())[:_MOST_CANDIDATES]


def options_of(data: Data) -> Options:
    return Options(data.decimal, data.header, data.block or ())


def _same_values(one: Array, other: Array) -> bool:
    return one.shape == other.shape and np.array_equal(one.read(), other.read(), equal_nan=True)


@contextmanager
def open_together(paths: Sequence[Path], options: Options) -> Iterator[Arrays | Steps]:
    """One file; or several that each hold other fields of one step, as OpenFOAM samples them."""
    with ExitStack() as stack:
        first, *others = (stack.enter_context(formats.open_file(path, options)) for path in paths)
        for path, other in zip(paths[1:], others, strict=True):
            if isinstance(first, Steps) or isinstance(other, Steps):
                raise InputError(f"{path} holds several steps, but lies in the folder of one.")
            located = [
                n for n in other if n in first and names.axis_named(n) in (*GRID_AXES, "point")
            ]
            if not all(_same_values(first[name], other[name]) for name in located):
                raise InputError(f"{path} has other points than {paths[0]}. Narrow the pattern.")
            first = first.with_only(other.openers | first.openers)
        yield first


def file_sets(data: Data, path: str) -> list[list[Member]]:
    """The files, each by itself unless it takes all those of a time folder to find the fields."""
    found = files.members(path)
    together = files.by_time_folder(found) or []
    for member in together[0] if together and not data.groups else ():
        with formats.open_file(member.file, options_of(data)) as own:
            if isinstance(own, Steps) or tables.is_wide(data, own):
                break
            if any(own.spelled(name) not in own for name in data.fields or ()):
                return together
    return [[member] for member in found]


def of_arrays(data: Data, arrays: Mapping[str, Array]) -> Iterator[Part]:
    return _within(data, Part(label=IN_MEMORY, load=partial(as_arrays, arrays)), as_arrays(arrays))


def of_files(data: Data, sets: Sequence[Sequence[Member]], is_series: bool) -> Iterator[Part]:
    """Each part in order. Its file is open until the next is asked for."""
    # Folders such as run1, run2 with a file each are simulations; 0.25, 0.5 are the steps of one.
    folders = {Path(own[0].entry.path).name for own in sets}
    apart = len(folders) == 1 and not any(numbering.is_number(own[0].entry.name) for own in sets)
    for members in sets:
        file, entry = members[0].file, members[0].entry
        with open_together([member.file for member in members], options_of(data)) as contents:
            whole = Part(
                label=str(file),
                load=partial(as_arrays, contents if isinstance(contents, Arrays) else {}),
                name=entry.name,
                family=entry.family or (entry.name if apart else ""),
                of=len(sets) if is_series else 0,
                named_time=entry.time,
                number=entry.number,
            )
            yield from _within(data, whole, contents)


def _within(data: Data, whole: Part, contents: Arrays | Steps) -> Iterator[Part]:
    if data.block and isinstance(contents, Arrays) and not contents.blocks:
        raise InputError(f"{whole.label} has only one block. Remove this.", ("data", "block"))
    inner = replace(whole, family=whole.name, named_time=None, number=None)
    if isinstance(contents, Steps):
        for step in range(contents.count):
            yield replace(
                inner,
                label=f"{whole.label} (step {step})",
                load=partial(_step, whole.label, contents, step),
                of=max(whole.of, 1) * contents.count,
                is_step=True,
            )
    elif contents.is_table:
        frames = tables.frames(data, whole.label, contents)
        for frame in frames:
            part = whole if len(frames) == 1 else replace(inner, of=max(whole.of, 1) * len(frames))
            if frame.simulation:
                name = f"{whole.name}/{frame.simulation}" if whole.of > 1 else frame.simulation
                part = replace(part, name=name, family=name, of=max(part.of, 1))
            yield replace(part, label=whole.label + frame.where, load=frame.load)
    elif data.groups:
        yield from _groups(data, whole, contents)
    else:
        yield whole


def _step(label: str, steps: Steps, step: int) -> Arrays:
    with formats.readable(label):
        return steps.load(step)


def matching_groups(arrays: Arrays, pattern: str, are_arrays: bool) -> list[str]:
    """Single arrays count as groups only if they are meant, as `fields: [array]` says."""
    alike = (name for name in arrays.groups if name.count("/") == pattern.count("/"))
    found = [name for name in alike if fnmatchcase(name, pattern)]
    return found if are_arrays else [name for name in found if name not in arrays] or found


def _groups(data: Data, whole: Part, arrays: Arrays) -> Iterator[Part]:
    pattern = str(data.groups).strip("/")
    found = matching_groups(arrays, pattern, UNNAMED in (data.fields or ()))
    if not found:
        problem = (
            f"no group in {whole.label} matches '{pattern}'. {suggest(pattern, arrays.groups)}"
        )
        raise InputError(problem, ("data", "groups"))
    starred = re.compile("(.*)".join(map(re.escape, re.split(r"(?:\[0-9\])?\*", pattern))))
    for entry in numbering.entries(found):
        around = [arrays.groups[str(parent)] for parent in Path(entry.path).parents[:-1]]
        stars = starred.fullmatch(entry.path)
        file = [whole.name] if whole.of > 1 else []
        part = Part(
            label=f"{whole.label}:{entry.path}",
            load=partial(arrays.groups.__getitem__, entry.path),
            name="/".join([*file, entry.name or Path(entry.path).name]),
            family="/".join(filter(None, [*file, entry.family])),
            of=max(whole.of, 1) * len(found),
            named_time=entry.time,
            number=entry.number,
            enclosing=[*around, arrays],
            wildcard=stars.groups()[-1] if stars and stars.groups() else "",
        )
        own = [*(data.fields or ()), *(data.rename or {}).values()]
        if not any(n.lstrip("/") in part.arrays or ("*" in n and part.find(n)) for n in own):
            raise InputError(
                f"{part.label} holds none of the fields, only {', '.join(list(part.arrays)[:10])}. "
                "Each group must hold its own snapshots: change the pattern, or remove it.",
                ("data", "groups"),
            )
        yield part
