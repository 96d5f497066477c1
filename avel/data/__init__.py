"""Annotations, splits, frames, synthesis and the feature cache."""
