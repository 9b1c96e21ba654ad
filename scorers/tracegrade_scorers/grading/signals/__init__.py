"""Facts about a task that hint at a failure, and need no label, no reference and no model."""
