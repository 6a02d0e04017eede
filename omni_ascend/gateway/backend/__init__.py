"""`/backend`: the engine's own WebSocket protocol, made safe."""
