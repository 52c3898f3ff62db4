"""What a run's preview holds: decoded fields, reduced to the planes that the report draws."""

import numpy as np

from studyrunner.analysis.view import Plane, planes
from studyrunner.data.description import Description

VERSION = 2  # a report makes older previews anew, where it can
FRAMES, LATENTS, STEPS = 5, 4, 5
BASES = {"reference": "the reference snapshot", "zero": "zero", "mean": "their mean"}
RANKINGS = {"need": "need", "deviation": "deviation", "kl": "KL", "energy": "energy, greedily"}
PEAK = "peak"  # the kind of the snapshot that the pictures start at
_FIELDS = 3
_VALUES = 1_700_000  # per run, over about a hundred pictures a field


def shown_fields(description: Description) -> list[int]:
    return list(np.flatnonzero(description.scale)[:_FIELDS].tolist())


def shown_planes(description: Description) -> list[Plane]:
    return planes(description.geometry, _VALUES // (100 * len(shown_fields(description))))
