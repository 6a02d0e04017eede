"""The HTTP and WebSocket routes. Each API becomes a Turn; nothing is passed through."""
