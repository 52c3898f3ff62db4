"""What runs on each node of a batch job but the first: Ray, joined to the head."""

import sys

from studyrunner.execution import backends, node
from studyrunner.execution.backends.batch import BatchScheduler

if __name__ == "__main__":
    head, settings = sys.argv[1:]
    scheduler = backends.from_json(settings)
    assert isinstance(scheduler, BatchScheduler)
    address = scheduler.worker_address(head.rsplit(":", 1)[0])
    sys.exit(node.serve(address, head, scheduler.cluster))
