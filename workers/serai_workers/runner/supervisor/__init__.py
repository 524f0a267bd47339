"""A small process beside each task, which writes its logs and keeps its exit code whether or not a runner is there.

Supervisors are forked from one launcher, so a task waits for no interpreter to start. Everything that the launcher
imports comes from the standard library; `handle` is the runner's side. One whose task has ended waits a moment for
another: see `orders`.

A supervisor and its runner share a folder:

    lock      held from before the supervisor has its order until it is done with it
    control   a pipe; each byte is a signal for the task
    started   written before the task can run, so that no task is started twice
    ended     how it ended; its space is taken before the start, since the disk may be full by then
"""
