"""`tune`: find faster settings that answer the same."""
