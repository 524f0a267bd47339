"""Shell completion. click's own scripts put a name on the command line unquoted, so each shell has a script here."""
