"""TCP ports for the side channel between a server and its client."""

import os
import secrets
import socket
from pathlib import Path

# Below the ephemeral range, so that no outgoing connection takes the port before its server does.
PORTS = range(20000, 32000)
TCP_LISTEN = "0A"
CLAIMS_KEPT = 256

_CLAIMS: list[int] = []


def _claim(port: int) -> None:
    """Keep other tests off the port until its server has it. Raises OSError if one has it."""
    with socket.socket(socket.AF_UNIX) as claim:
        claim.bind(f"\0verbfab-test-port-{port}")
        _CLAIMS.append(claim.detach())
    if len(_CLAIMS) > CLAIMS_KEPT:
        os.close(_CLAIMS.pop(0))


def free_port() -> int:
    while True:
        port = secrets.choice(PORTS)
        with socket.socket() as probe:
            try:
                probe.bind(("", port))
                _claim(port)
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
