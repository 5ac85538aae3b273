"""Figures, reports and exports, drawn from saved results with no display."""
