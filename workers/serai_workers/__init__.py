"""One small package for each process."""
