"""TCP ports for the side channel between a server and its client."""

import secrets
import socket
from pathlib import Path

# Below the ephemeral range, so that no outgoing connection takes the port before its server does.
PORTS = range(20000, 32000)
TCP_LISTEN = "0A"


def free_port() -> int:
    while True:
        port = secrets.choice(PORTS)
        with socket.socket() as probe:
            try:
                probe.bind(("", port))
            except OSError:
                continue
        return port


def is_listening(port: int, pid: int | str = "self") -> bool:
    """Ask the kernel, because these servers would take a trial connection for their client.

    The answer is for the network namespace of that process.
    """
    for table in Path(f"/proc/{pid}/net").glob("tcp*"):
        for line in table.read_text().splitlines()[1:]:
            _, local_address, _, state, *_ = line.split()
            if state == TCP_LISTEN and local_address.endswith(f":{port:04X}"):
                return True
    return False
