"""The Review dock: thin widgets over `workspace.review`."""
