"""`AsyncClient`: the blocking client, run on threads that a task can await and cancel."""
