"""Put a server together from the settings, the host and the build, and run it."""
