"""Scores stored traces: arrival, sampling, reading, grading, checks and writing."""
