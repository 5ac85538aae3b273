"""The public Python calls: thin doors that take objects or their paths."""
