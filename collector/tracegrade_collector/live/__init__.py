"""Continuous scoring and alerts."""
