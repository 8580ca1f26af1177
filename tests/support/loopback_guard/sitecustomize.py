"""Refuse every connection and name lookup beyond loopback while LOOPBACK_ONLY names a file, and note each one there.

Python imports this at start-up if its folder is on PYTHONPATH. It cannot see a socket that C code opens, as gRPC does.
"""

import os
import sys


def _is_loopback(host):
    host = host.decode() if isinstance(host, bytes) else host
    return host in (None, "localhost", "::1") or (host.startswith("127.") and host.replace(".", "").isdigit())


def _refuse(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if (attempts := os.environ.get("LOOPBACK_ONLY")) and not _is_loopback(host):
        with open(attempts, "a") as file:
            print(host, file=file)
        raise ConnectionRefusedError(f"Tests may not reach {host}.")


sys.addaudithook(_refuse)
