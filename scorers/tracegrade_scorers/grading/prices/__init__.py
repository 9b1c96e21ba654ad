"""What a call to a provider cost."""
