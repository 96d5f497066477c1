"""The paper's tables and figures, each as a `Report`."""
