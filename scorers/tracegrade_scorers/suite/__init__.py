"""Golden suites: what they hold, how they are loaded, and how production runs become cases."""
