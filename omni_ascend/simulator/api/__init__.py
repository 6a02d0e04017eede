"""The engine's HTTP and WebSocket routes."""
