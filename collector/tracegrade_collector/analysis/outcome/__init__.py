"""The failure rate, and how far the checks and the reviewers can be trusted."""
