"""Find a known track in a clip, align it to the sample, and cancel it."""
