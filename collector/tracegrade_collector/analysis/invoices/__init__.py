"""A provider's usage export, set against what was traced."""
