"""Runs a golden suite under pytest."""
