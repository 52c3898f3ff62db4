"""Works out a file's `data` settings as far as the file settles them, and no further.

The evidence counts in this order: what the file says of an array, the array's shape and values
(also whether they change from step to step), and last its name.
"""

from collections.abc import Mapping, Sequence

from studyrunner.data.formats.arrays import Array, as_arrays
from studyrunner.data.guessing.evidence import Evidence, Guess, Level

__all__ = ["Guess", "guess"]


def guess(
    arrays: Mapping[str, Array],
    later: Sequence[Mapping[str, Array]] = (),
    levels: Sequence[Level] = (),
) -> Guess:
    """`arrays` are the first of a series with these `levels`, and `later` some of the others."""
    from studyrunner.data.guessing import of_arrays, of_groups, of_table  # slow to import

    found, first = Guess(), as_arrays(arrays)
    evidence = Evidence.of(first, later, levels, found)
    if first.is_table:
        of_table.settle(first, evidence, found)
    else:
        of_arrays.settle(of_groups.settle(first, evidence, found), found)
    return found
