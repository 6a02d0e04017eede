"""The simulated model: its context, and what it says."""
