"""The CANN toolkits, and their environment."""
