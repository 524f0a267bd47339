"""What an `artifact` block asks for, read from go-getter's forms. Validation and the runner both go by it."""
