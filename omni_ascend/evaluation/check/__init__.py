"""`check`: judge the answers of a server."""
