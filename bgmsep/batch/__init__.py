"""Many files: planning, the manifest, and running on processes or a cluster."""
