"""Start a server in another process."""

import socket
import subprocess
import sys
from contextlib import contextmanager


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def serving(*command, **options):
    """Gives the first address that it prints."""
    with subprocess.Popen(
        [sys.executable, "-u", *map(str, command)], stdout=subprocess.PIPE, text=True, **options
    ) as process:
        try:
            yield next(word for line in process.stdout for word in line.split() if word.startswith("http://"))
        finally:
            process.kill()
