"""Run programs under verbfab, for the Python tests and the benchmarks.

    with support.Fabric("--share-memory") as fabric:
        print(fabric.run("ibv_devinfo", node="a").check().stdout)

    if __name__ == "__main__":
        support.main()

CTest sets the search path. By hand: PYTHONPATH=tests /usr/bin/python3 tests/FOLDER/NAME_test.py
"""

from .fabric import Fabric, run_private, verbfab
from .network import free_port, is_listening
from .process import CommandFailed, Process, Result, run, wait_until
from .runner import (
    LOSSY_LINKS,
    PACKET_PATH,
    SERVICE_PATH,
    FabricTestCase,
    long,
    main,
    require,
    require_shared,
    sample,
)
from .workspace import BUILD, SOURCE, product, program, scratch_dir, unpacked

__all__ = [
    "BUILD",
    "LOSSY_LINKS",
    "PACKET_PATH",
    "SERVICE_PATH",
    "SOURCE",
    "CommandFailed",
    "Fabric",
    "FabricTestCase",
    "Process",
    "Result",
    "free_port",
    "is_listening",
    "long",
    "main",
    "product",
    "program",
    "require",
    "require_shared",
    "run",
    "run_private",
    "sample",
    "scratch_dir",
    "unpacked",
    "verbfab",
    "wait_until",
]
