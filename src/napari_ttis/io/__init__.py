"""Files in and out: one small reader a format."""
