"""Starts the collector and opens its ports."""
