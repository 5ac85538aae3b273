"""What is open, run and shown while one slide is explored."""
