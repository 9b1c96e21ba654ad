"""Scored runs, conversations, scores and eval reports."""
