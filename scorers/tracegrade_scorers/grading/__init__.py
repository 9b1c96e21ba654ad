"""Works out a run's retries, loops and cost."""
