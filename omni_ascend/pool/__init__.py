"""First come, first served; one lease per engine."""
