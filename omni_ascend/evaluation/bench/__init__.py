"""`bench`: measure the speed of a server."""
