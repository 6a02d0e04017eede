"""Questions, replies and conversations."""
