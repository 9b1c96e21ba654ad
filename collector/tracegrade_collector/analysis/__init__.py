"""Findings and comparisons over stored runs."""
