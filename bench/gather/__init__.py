"""Gather the network's training audio from the sources in sources.toml."""
