"""What users ask for. `encoder` and `grouping` need the `topics` extra, so import them only when they are used."""
