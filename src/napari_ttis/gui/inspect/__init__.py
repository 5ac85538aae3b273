"""The dock's pages for questioning a result."""
