"""The `tracegrade` command, and the subcommands that need only the instrumentation."""
