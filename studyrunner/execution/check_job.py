"""The job that `check` sends to a cluster. It prints what it finds."""

import json
import sys
import time
from pathlib import Path

from studyrunner.execution import backends, check_here, findings

_SHORTEST, _LONGEST = check_here.JOB_NEEDS - check_here.HANDING_BACK, 60  # seconds

if __name__ == "__main__":
    settings, held, mark, end = json.loads(sys.argv[1])
    left = min(max(end - time.time(), _SHORTEST), _LONGEST)  # clocks may differ
    found = check_here.try_ray(
        backends.from_json(settings), Path(held), mark and Path(mark), time.monotonic() + left
    )
    print(findings.as_line(found))
