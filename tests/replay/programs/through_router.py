"""Asks `router.py` to make one request: `through_router.py PORT CONFIG MODE`."""

import json
import os
import socket
import sys

port, config, mode = sys.argv[1:]
with socket.create_connection(("127.0.0.1", int(port))) as connection:
    connection.sendall(json.dumps([config, mode, dict(os.environ)]).encode())
    connection.shutdown(socket.SHUT_WR)
    sys.exit(connection.makefile().read() or 0)
