"""The records that a run takes and gives. They need no torch."""
