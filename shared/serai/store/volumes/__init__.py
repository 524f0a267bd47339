"""Dynamic host volumes, and the claims of sticky ones."""
