"""The only code that knows Redis and RQ."""
