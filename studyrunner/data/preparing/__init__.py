"""From a stream of snapshots to standardised ones, with their split and their checks."""
