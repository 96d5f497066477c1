"""Files, threads, processes, plugins and tables: what every layer needs."""
