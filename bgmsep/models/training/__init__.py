"""Training the music prior. Only this package needs torch."""
