"""The `exec`, `java` and `exec2` drivers, which run a program in a sandbox made of the host's own folders."""
