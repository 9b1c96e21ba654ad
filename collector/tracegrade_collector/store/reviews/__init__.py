"""Reviews, review queues, and what the failure rate is estimated from."""
