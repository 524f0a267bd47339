"""Filter expressions, in Nomad's language, which choose among the records of a list."""
