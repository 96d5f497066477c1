"""Label raw videos in a browser, and export the labels as a dataset."""
