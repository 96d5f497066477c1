"""Score trained models, and report the results."""
