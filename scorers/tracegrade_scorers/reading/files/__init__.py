"""Trace files, told apart by content."""
