"""The process that forks supervisors. It ends with its runner; they do not."""

import gc
import os
import signal
import socket

from serai_workers.runner.supervisor import orders


def serve() -> None:
    """Forks a supervisor for each byte on standard input, which carries the socket for that supervisor's orders."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # The collector would touch, and so copy, pages that the supervisors can otherwise share.
    gc.freeze()
    runner = socket.socket(fileno=0)
    while True:
        byte, descriptors, _, _ = socket.recv_fds(runner, 1, 1)
        if not byte:
            return
        if os.fork() == 0:
            try:
                os.setsid()
                os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
                os.set_inheritable(descriptors[0], False)
                orders.follow(socket.socket(fileno=descriptors[0]))
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)
