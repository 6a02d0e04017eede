"""The queue for the engines, and one lease on each."""
