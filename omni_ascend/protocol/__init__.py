"""What is said to the model and what comes back, and how to phrase it for the engine. No I/O."""
