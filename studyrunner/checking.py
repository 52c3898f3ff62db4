"""`check`: tries a machine or a cluster, and says what would go wrong in a launch."""

from studyrunner import planning


def check(cluster: planning.Settings | None) -> int:
    """Prints what it finds, and returns the exit code."""
    from studyrunner.training.device_check import check_devices

    planning.read_cluster(cluster)
    reports = check_devices()
    for report in reports:
        print(f"{report.name}: {report.problem or 'works'}")
    return int(any(report.problem for report in reports))
