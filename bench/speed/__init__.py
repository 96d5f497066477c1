"""The rows of `python -m bench`, one group to a file. Each `rows(folder)` is given a scratch folder."""
