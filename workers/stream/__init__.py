"""Kafka: crawl messages in, alerts out."""
