"""Who used what: the lasting counts by key and day."""
