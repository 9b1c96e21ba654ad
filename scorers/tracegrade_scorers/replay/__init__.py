"""Plays a golden suite against an agent."""
