"""From a Snapshot to a Context. Everything here is pure: references are read by others and handed in."""
