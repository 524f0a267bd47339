"""Job files in, jobs out."""
