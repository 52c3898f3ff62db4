"""A YAML settings file that remembers its lines, so that every complaint can point at one."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events, nodes
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from studyrunner.core.errors import InputError, Key, suggest

MAX_BYTES = 64_000
MAX_DEPTH = 16
MAX_VALUES = 20_000  # after aliases are expanded

_PACKAGE = Path(__file__).parent.parent


def find(name: str | Path, bundle: str) -> Path:
    """The file itself, or else the bundled file of that name."""
    if Path(name).is_file():
        return Path(name)
    bundled = {path.name: path for path in sorted((_PACKAGE / bundle).glob("*.yaml"))}
    for candidate in (str(name), f"{name}.yaml"):
        if candidate.removeprefix(f"{bundle}/") in bundled:
            return bundled[candidate.removeprefix(f"{bundle}/")]
    raise InputError(f"{name}: no such file, here or in {bundle}/. {suggest(name, bundled)}")


def dump(values: Mapping[str, Any]) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style = None
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(dict(values), text)
    return text.getvalue()


@dataclass
class Document:
    label: str
    values: dict[str, Any]
    folder: Path  # relative paths start here
    lines: dict[Key, int] = field(default_factory=dict)
    overrides: dict[Key, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Document":
        if path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"{path}: a settings file may have at most {MAX_BYTES:,} bytes, and this has "
                f"{path.stat().st_size:,}. If it is data, run: studyrunner inspect FILE"
            )
        values, root = _parse(path.read_bytes(), str(path))
        if not isinstance(values, dict):
            raise InputError(f"{path}:1: expected 'key: value' lines at the top level.")
        return cls(str(path), values, path.absolute().parent, dict(_lines(root, ())))

    def override(self, assignment: str) -> None:
        """Apply one `a.b=value`, where the value is YAML."""
        name, equals, text = assignment.partition("=")
        if not equals or not name:
            raise InputError(f"--set {assignment}: expected KEY=VALUE, as in training.epochs=20.")
        key = tuple(name.strip().split("."))
        self.overrides[key] = f"--set {assignment}"
        section = self.values
        for part in key[:-1]:
            inner = section.get(part)
            section[part] = dict(inner) if isinstance(inner, dict) else {}  # aliases stay apart
            section = section[part]
        section[key[-1]] = _parse(text.encode(), f"--set {name}")[0]

    def error(self, message: str, key: Key) -> InputError:
        name = ".".join(part for part in key if isinstance(part, str))
        return InputError(f"{self._place(key)}: {name + ': ' if name else ''}{message}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Give the file and line to any complaint about a setting."""
        try:
            yield
        except InputError as error:
            if not error.key:
                raise
            raise self.error(str(error), error.key) from None

    def _place(self, key: Key) -> str:
        for changed, assignment in self.overrides.items():
            if key[: len(changed)] == changed:
                return assignment
        lines = {_fold(known): line for known, line in self.lines.items()}
        for end in range(len(key), 0, -1):
            if _fold(key[:end]) in lines:
                return f"{self.label}:{lines[_fold(key[:end])]}"
        return f"{self.label}:1" if self.lines else self.label


def _fold(key: Sequence[object]) -> tuple[str, ...]:
    return tuple("".join(filter(str.isalnum, str(part).lower())) for part in key)


def _parse(text: bytes, label: str) -> tuple[Any, nodes.Node]:
    try:
        _check_limits(text, label)
        yaml = YAML(typ="safe", pure=True)
        return yaml.load(text), yaml.compose(text)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = str(error.problem).split(" with value")[0]
        remedy = (
            "Check the indentation (spaces, not tabs or non-breaking spaces), brackets and quotes"
        )
        if "duplicate" in problem:
            remedy = "Keep one of them"
        elif error.context_mark and error.context_mark.line != mark.line:
            remedy += f" from line {error.context_mark.line + 1} on"
        raise InputError(f"{label}:{mark.line + 1}: {problem}. {remedy}.") from None
    except InputError:
        raise
    except (YAMLError, ValueError, TypeError) as error:
        problem = str(error).splitlines()[0]
        raise InputError(f"{label}: not readable as UTF-8 YAML ({problem}).") from None


def _check_limits(text: bytes, label: str) -> None:
    """Count what the file would expand to, without expanding it."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    count = 0
    for event in YAML(typ="safe", pure=True).parse(text):
        if isinstance(event, events.CollectionStartEvent):
            sizes[event.anchor] = MAX_VALUES  # until it closes: an alias of itself never ends
            opened.append((event.anchor, count))
        elif isinstance(event, events.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = count - before
        count += sizes.get(event.anchor, 1) if isinstance(event, events.AliasEvent) else 1
        place = f"{label}:{event.start_mark.line + 1}"
        if len(opened) > MAX_DEPTH:
            raise InputError(f"{place}: nested more than {MAX_DEPTH} levels deep. Flatten it.")
        if count > MAX_VALUES:
            raise InputError(
                f"{place}: more than {MAX_VALUES:,} values, aliases expanded. Use ranges instead."
            )


def _lines(node: nodes.Node, key: Key) -> Iterator[tuple[Key, int]]:
    if isinstance(node, nodes.MappingNode):
        children = [(str(name.value), name, value) for name, value in node.value]
    elif isinstance(node, nodes.SequenceNode):
        children = [(index, value, value) for index, value in enumerate(node.value)]  # type: ignore[misc]
    else:
        return
    for name, start, value in children:
        yield (*key, name), start.start_mark.line + 1
        yield from _lines(value, (*key, name))
