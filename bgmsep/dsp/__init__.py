"""Signal processing on arrays: no file is read here."""
