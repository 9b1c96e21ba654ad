"""Everything that gives a run a score: rules, the user's scorers and judges."""
