"""The steps of an evaluation. Each compares what a job has with what it wants, and writes the difference to a draft."""
