"""Leads each HTTP client's requests through the door, and turns what comes back into that client's response."""
