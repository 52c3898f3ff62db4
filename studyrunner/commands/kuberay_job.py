"""The entry point of a RayJob: `launch`, ending in a way that tells KubeRay whether to retry.

KubeRay gives every failed job a new cluster, whatever its exit code, but leaves a stopped one be.
So where another cluster would not help, the job stops itself.
"""

import argparse
import sys

from studyrunner.commands.launching import launch
from studyrunner.core.errors import InputError, StudyError
from studyrunner.execution.remote import stop_own_job


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("study")
    parser.add_argument("--cluster")
    parser.add_argument("--out")
    parser.add_argument("--quick", action="store_true")
    try:
        code = launch(**vars(parser.parse_args())).exit_code  # failed runs have had their retries
    except (InputError, PermissionError) as error:
        print(f"error: {error}", file=sys.stderr, flush=True)
        code = 2
    except StudyError as error:
        sys.exit(f"error: {error}")
    if code:
        stop_own_job()
    return code


if __name__ == "__main__":
    sys.exit(main())
