"""The public functions and decorators, one module each."""
