"""Reads and recognizes the logs of A/B tests."""
