"""Named tokens, the audit log, and the store as a narrowed token sees it."""
