"""The one pipeline behind `separate()`, `clean_file()` and `detect()`."""
