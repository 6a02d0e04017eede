"""The synchronous client behind the commands and the public API."""
