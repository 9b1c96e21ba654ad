"""The optional file `tracegrade.toml`."""
