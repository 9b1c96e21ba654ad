"""The values that everything else works on: spans, runs, graded runs and scores."""
