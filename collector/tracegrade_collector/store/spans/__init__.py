"""Spans and log records as they were sent."""
