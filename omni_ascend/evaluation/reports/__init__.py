"""Results as JSON, and as tables and charts for a terminal or a page."""
