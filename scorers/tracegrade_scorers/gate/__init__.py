"""From the results of a replay to metrics, gates and a verdict."""
