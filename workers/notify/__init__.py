"""Tells owners of their alerts: webhooks and email digests."""
