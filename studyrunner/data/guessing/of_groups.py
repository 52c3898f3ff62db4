"""Finds the groups, or the numbered arrays, that repeat one layout and hold the snapshots."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from studyrunner.data import names, numbering
from studyrunner.data.formats.arrays import UNNAMED, Array, Arrays
from studyrunner.data.guessing.evidence import Evidence, Guess, levels_of, pattern_of, some_of
from studyrunner.data.reading.parts import matching_groups

_MOST_NUMBERED_FIELDS = 3  # u1, u2 and u3 are fields rather than steps


@dataclass(frozen=True)
class _Family:
    members: list[str]  # in order
    evidence: Evidence
    changing: list[str]  # the arrays in each member that could be fields

    @property
    def pattern(self) -> str:
        levels = zip(*(member.split("/") for member in self.members), strict=True)
        return "/".join(map(pattern_of, levels))

    @property
    def size(self) -> int:
        return len(self.members) * sum(self.evidence.arrays[name].size for name in self.changing)

    @property
    def numbers(self) -> list[str]:
        """What the last * in the pattern stands for."""
        before, _, after = self.pattern.rpartition("*")
        return [member.removeprefix(before).removesuffix(after) for member in self.members]

    def whole_name(self, member: str, inner: str) -> str:
        return member if inner == UNNAMED else f"{member}/{inner}"


def _is_series(count: int, name: str, is_array: bool) -> bool:
    is_named_field = is_array and not numbering.is_number(name.rpartition("/")[2])
    return count > (_MOST_NUMBERED_FIELDS if is_named_field else 1)


def _holds_a_series(group: Arrays) -> bool:
    inner = {name.partition("/")[0] for name in group if not name.startswith("@")}
    counts = Counter(map(numbering.skeleton, inner))
    return any(_is_series(counts[numbering.skeleton(n)], n, n in group) for n in inner)


def _alike(arrays: Arrays) -> list[list[str]]:
    families: dict[object, list[str]] = defaultdict(list)
    for name, group in arrays.groups.items():
        parent, _, last = name.rpartition("/")
        layout = tuple(sorted(inner for inner in group if "@" not in inner))
        if name in arrays:
            if re.search(r"\d", last) and "time" not in map(names.axis_named, arrays[name].dims):
                families[numbering.skeleton(name)].append(name)
        elif layout and not _holds_a_series(group):
            is_numbered = re.search(r"\d", last)
            kind = (name.count("/"), numbering.skeleton(last)) if is_numbered else parent
            families[kind, layout].append(name)
    return [own for own in families.values() if _is_series(len(own), own[0], own[0] in arrays)]


def _family(arrays: Arrays, members: list[str], outer: Evidence) -> _Family:
    members = numbering.in_order(members)
    later = [arrays.groups[members[index]] for index in some_of(len(members))]
    evidence = replace(outer, arrays=dict(arrays.groups[members[0]]), later=later)
    changing = [
        name
        for name, array in evidence.arrays.items()
        if (array.is_real or array.is_complex) and array.size > 1
        if not names.is_connectivity(name) and names.axis_named(name) != "point"
        if evidence.changes(name)
    ]
    return _Family(members, evidence, changing)


def _beside(chosen: _Family, other: _Family) -> tuple[dict[str, Array], list[dict[str, Array]]]:
    """Another family's arrays: by a pattern if they change in step with the chosen one's."""
    first: dict[str, Array] = {}
    later: list[dict[str, Array]] = [{} for _ in chosen.evidence.later]
    in_step = other.numbers == chosen.numbers
    for inner, array in other.evidence.arrays.items():
        parts = other.evidence.later
        differs = array.is_real and other.evidence.changes(inner, in_any_order=False)
        if in_step and differs:
            name = other.whole_name(other.pattern, inner)
            for own, part in zip(later, parts, strict=True):
                own.update({name: part[inner]} if inner in part else {})
            first[name] = array
        elif not differs:
            first[other.whole_name(other.members[0], inner)] = array
    return first, later


def _short_name(pattern: str) -> str:
    """`u` for `Function/u/*` and for `u_*`."""
    return next(
        (word for level in pattern.split("/")[::-1] if (word := level.strip("*_-."))), UNNAMED
    )


def settle(arrays: Arrays, evidence: Evidence, found: Guess) -> Evidence:
    """The evidence of the first group, with what its file shares; or as it is, if there is none."""
    arrays = arrays.with_only(evidence.arrays)
    families = [_family(arrays, members, evidence) for members in _alike(arrays)]
    families = [family for family in families if not _is_inside(family, families)]
    grouped = {member for family in families for member in family.members}
    shared = {name: array for name, array in arrays.items() if not _lies_in(name, grouped)}
    chosen = max(families, key=lambda family: family.size, default=None)
    largest = max((a.size for n, a in shared.items() if a.kind in "fc"), default=0)
    if chosen is None or chosen.size <= largest:
        return evidence
    pattern = chosen.pattern
    matching = matching_groups(arrays, pattern, chosen.members[0] in arrays)
    if len(matching) > len(chosen.members) and all(n[:1].isdigit() for n in chosen.numbers):
        pattern = "[0-9]*".join(pattern.rsplit("*", 1))
    found.settings["groups"] = pattern
    entries = numbering.entries(chosen.members)
    found.comments["groups"] = f"{len(entries):,}: {entries[0].path} to {entries[-1].path}"
    if not re.search(r"\d", entries[0].name):
        found.doubt("groups", "these have the same layout, but may be different things")
    later: list[Mapping[str, Array]] = list(chosen.evidence.later)
    rename = {UNNAMED: _short_name(chosen.pattern)}
    for other in (family for family in families if family is not chosen):
        first, others = _beside(chosen, other)
        shared |= first
        later = [{**own, **more} for own, more in zip(later, others, strict=True)]
        rename |= {name: _short_name(name) for name in first if "*" in name}
        if not first:
            found.arrays[other.pattern] = None
            found.leave_out(other.pattern, f"{len(other.members):,} groups with steps of their own")
    found.settings["rename"] = rename
    return replace(
        evidence,
        arrays=chosen.evidence.arrays
        | {n: a for n, a in shared.items() if n not in chosen.evidence.arrays},
        later=later,
        levels=[*evidence.levels, *levels_of(entries)],
    )


def _lies_in(name: str, groups: set[str]) -> bool:
    levels = name.split("/")
    return any("/".join(levels[:depth]) in groups for depth in range(1, len(levels) + 1))


def _is_inside(family: _Family, families: list[_Family]) -> bool:
    """As `run*/grid` is in `run*`."""
    parent = family.members[0].rpartition("/")[0]
    return any(_lies_in(parent, set(other.members)) for other in families)
