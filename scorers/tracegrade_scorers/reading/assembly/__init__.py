"""Builds a run from the spans of one trace."""
