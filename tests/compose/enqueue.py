"""A user's script: it submits the job file on its standard input, and prints what keeps the job waiting."""

import sys

import serai

with serai.Client() as client:
    for failure in client.submit(sys.stdin.read()).wait(timeout=300).failures.values():
        print(*failure.constraint_filtered, sep="\n")
