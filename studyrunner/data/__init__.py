"""From a data file to standardised snapshots."""
