"""Measuring the CPU and memory of the machine and its tasks, and reporting them."""
