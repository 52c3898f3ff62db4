"""Running a study on Ray: start-up, the driver, the workers and the cluster back ends."""
