"""Find what would stop a download, a build or a serve, before any of them starts."""
