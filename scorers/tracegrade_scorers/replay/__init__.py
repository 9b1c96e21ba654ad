"""Golden suites, their replay and the gate."""
