"""The records that the pipeline passes around."""
