"""What files commonly call their axes, coordinates and helper arrays.

A name is only ever a hint: whoever asks here also checks that the array has the right structure.
"""

import re
from functools import lru_cache

_COUNTERS = "step steps timestep timesteps frame frames snapshot snapshots iteration iter"
_ALIASES = {
    "time": "time t times tt tspan tvec timewhole timevalue validtime flowtime simtime date "
    + _COUNTERS,
    "simulation": "simulation simulations sim case run member trajectory realization",
    "sample": "sample samples",
    "component": "component components comp channel variable",
    "point": "points point nodes node numnodes coordinates coords coord vertices cell cells "
    "cellcentres cellcenters centroids geometry xy xyz pos positions",
    "x": "x xx lon longitude points0 cellx",
    "y": "y yy lat latitude points1 celly",
    "z": "z zz depth level lev height points2 cellz",
}
_AXES = {alias: axis for axis, aliases in _ALIASES.items() for alias in aliases.split()}
_UNITS = re.compile(r"\s*[\[(].*|\s+(mm|cm|m|um|µm|px|pix|pixels?|s|ms|m/s)$")
_AFFIX = r"(?:coordinates?|coords?|position|pos|grid|star|centers?|centres?)"
_COORDINATE = re.compile(rf"{_AFFIX}([xyzt])|([xyzt]){_AFFIX}")
_ID = re.compile(
    r"(vtkoriginal|global|pedigree)?(point|node|cell|vertex|element|particle"
    r"|sensor|probe|station|gauge|tap)"
    r"(ids?|number|num|no|label|index)?|(global)?ids?|nid"
)
_ROW_NUMBER = re.compile(r"index|idx|row|unnamed\d*|indexlevel\d+")
_WEIGHTS = re.compile(r"(cell|point|face|node)?(weights?|areas?|volumes?|sizes)")
_CELLS = re.compile(r"tri(angles?)?|faces|elem(ent)?s?|cells|connect(ivity|\d+)|topology|quads")
_VALID = re.compile(r"(is)?valid|chc|vtkvalidpointmask|typevector|vectortype")
_FLAG = re.compile(r".*(flags?|mask|masked)|status|(is)?invalid|outliers?|iblank|qc")


def base(name: str) -> str:
    """`u` for `flow/u`, and `Re` for the attribute `flow/@Re`; but `U [m/s]` stays whole."""
    start = _UNITS.sub("", name).rfind("/") + 1
    return name[start:].lstrip("@")


def without_units(name: str) -> str:
    return _UNITS.sub("", base(name))


@lru_cache(4096)
def _word(name: str) -> str:
    return re.sub(r"[\W_]", "", without_units(name).lower())


def axis_named(name: str) -> str | None:
    """The axis that something called `x`, `X [mm]`, `x-coordinate` or `t(s)` would stand for."""
    affixed = _COORDINATE.fullmatch(_word(name))
    return _AXES.get(affixed[1] or affixed[2] if affixed else _word(name))


def counts_steps(name: str) -> bool:
    return _word(name) in _COUNTERS.split()


def may_be_temperature(name: str) -> bool:
    return without_units(name) == "T" and not re.search(r"\W(m?s|sec)\b", name)


def is_often_field(name: str) -> bool:
    """A water depth is as likely as a depth below the surface."""
    return _word(name) in ("depth", "level", "height")


def is_id(name: str) -> bool:
    return bool(_ID.fullmatch(_word(name)))


def is_row_number(name: str) -> bool:
    return bool(_ROW_NUMBER.fullmatch(_word(name)))


def is_weight(name: str) -> bool:
    return bool(_WEIGHTS.fullmatch(_word(name)))


def is_connectivity(name: str) -> bool:
    return bool(_CELLS.fullmatch(_word(name)))


def marks_valid(name: str) -> bool:
    """Whether the name says that values above zero mark what was really measured."""
    return bool(_VALID.fullmatch(_word(name)))


def is_flag(name: str) -> bool:
    return marks_valid(name) or bool(_FLAG.fullmatch(_word(name)))
