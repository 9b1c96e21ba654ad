"""The questions that pages, commands and alerts ask of the store."""
