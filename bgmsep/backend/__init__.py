"""Devices, transfers, and array helpers that serve NumPy and CuPy alike."""
