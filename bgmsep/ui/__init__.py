"""The page of `bgmsep ui`. It uses only bgmsep's public names."""
