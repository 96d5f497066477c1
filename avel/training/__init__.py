"""From clips to features, one trainer, one scorer, and paired statistics."""
