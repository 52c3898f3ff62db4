"""From files and settings to a stream of snapshots, all on the same points."""
