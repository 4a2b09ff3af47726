"""Writing the records, and reading them out."""
