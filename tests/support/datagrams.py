"""Drive the programs that are built on programs/datagram_endpoint.h."""

from .conda import conda_environment
from .process import Process


def libfabric_settings() -> dict[str, str]:
    """Debian's libfabric has no usnic provider."""
    return {"LD_LIBRARY_PATH": str(conda_environment("libfabric") / "lib")}


def tell(process: Process, line: str) -> None:
    process.stdin.write(f"{line}\n".encode())
    process.stdin.flush()


def address_of(process: Process) -> tuple[str, int]:
    process.wait_for_output("\n")
    host, port = process.output().splitlines()[0].split()
    return host, int(port)


def introduce(first: Process, second: Process) -> None:
    addresses = address_of(second), address_of(first)
    for process, (host, port) in zip((first, second), addresses, strict=True):
        tell(process, f"{host} {port}")
