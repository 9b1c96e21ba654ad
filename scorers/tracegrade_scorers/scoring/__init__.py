"""Paths, retries, loops, cost and judgement."""
