"""What files commonly call each axis or its coordinates."""

ALIASES = {
    "time": ("time", "t", "times", "step", "steps", "timestep", "frame", "snapshot", "snapshots"),
    "simulation": ("simulation", "sim", "case", "run", "member"),
    "sample": ("sample",),
    "component": ("component", "components", "comp", "channel", "variable"),
    "point": ("points", "point", "nodes", "node", "coordinates", "coords", "vertices", "cell"),
    "x": ("x", "lon", "longitude"),
    "y": ("y", "lat", "latitude"),
    "z": ("z", "depth", "level", "height"),
}


def axis_named(name: str) -> str | None:
    """The axis that a dimension or column called `x`, `X [mm]` or `t(s)` stands for."""
    bare = name.rsplit("/", 1)[-1] if "[" not in name and "(" not in name else name
    bare = bare.replace("(", "[").split("[")[0].strip().lower()
    bare = {"points:0": "x", "points:1": "y", "points:2": "z"}.get(bare, bare)  # ParaView's CSV
    return next((axis for axis, aliases in ALIASES.items() if bare in aliases), None)
