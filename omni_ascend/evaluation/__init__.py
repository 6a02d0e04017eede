"""Tell whether a server answers rightly, how fast it is, and what would make it faster."""
