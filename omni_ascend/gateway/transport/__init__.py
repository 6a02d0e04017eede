"""HTTP and WebSocket plumbing that every API shares: access, limits, failures and streams."""
