"""The runs of an eval: saved beside its report, opened, and compared with each other."""
