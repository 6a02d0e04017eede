"""Tools and JSON formats: what the model is offered, and how its reply is judged."""
