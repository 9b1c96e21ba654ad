"""Commands that need only the instrumentation."""
