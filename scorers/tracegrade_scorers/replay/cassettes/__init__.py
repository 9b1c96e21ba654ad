"""Recordings of model calls, which answer a replay in the provider's place."""
