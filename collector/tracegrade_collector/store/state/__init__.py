"""What the collectors must remember across a restart, and tell each other."""
