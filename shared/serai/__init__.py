"""serai: a workload scheduler."""
