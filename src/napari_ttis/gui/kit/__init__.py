"""The widgets from which both docks and the dialogs are built."""
