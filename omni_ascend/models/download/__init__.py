"""Fetch the weights from a hub, and pin them."""
