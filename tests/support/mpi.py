"""Start the job of tests/mpi with Open MPI."""

from collections.abc import Mapping, Sequence

from .process import Word

PARTS = ("point-to-point", "collectives", "one-sided")

# Debian turns both of these one-sided components off unless they are named.
OVER_UCX = {"pml": "ucx", "osc": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any"}
OVER_LIBFABRIC = {
    "pml": "cm",
    "osc": "pt2pt",
    "mtl": "ofi",
    "mtl_ofi_provider_include": "verbs;ofi_rxm",
}


def mpirun(parameters: Mapping[str, Word]) -> list[Word]:
    """The command line, up to the ranks."""
    command: list[Word] = ["mpirun", "--oversubscribe", "--bind-to", "none"]
    for name, value in [("btl", "self"), *parameters.items()]:
        command += ["--mca", name, value]
    return command


def verdicts(parts: Sequence[str], ranks: int) -> list[str]:
    """The lines that a good job prints."""
    return [f"{part}: right on {ranks} ranks" for part in parts]
