"""The dock in which a slide is opened, run and questioned."""
