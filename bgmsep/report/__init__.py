"""Plots and pages that show what cleaning did. They are made from the files as written."""
