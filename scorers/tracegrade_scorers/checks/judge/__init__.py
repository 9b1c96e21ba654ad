"""A model as the judge of a run."""
