"""The built-in pages and their login."""
