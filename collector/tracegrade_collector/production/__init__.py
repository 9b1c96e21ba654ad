"""What is made of live runs beyond their records: scores, findings, comparisons, alerts and golden cases."""
