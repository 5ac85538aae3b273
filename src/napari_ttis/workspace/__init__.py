"""What is open, run and shown, as evented state without Qt."""
