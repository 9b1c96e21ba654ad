"""Watches production, and tells a webhook when a limit is passed."""
