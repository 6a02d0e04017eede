"""The rules of the speech jobs, without I/O, for the client and the gateway alike."""
