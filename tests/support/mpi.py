"""Start the job of tests/mpi with Open MPI."""

from collections.abc import Mapping, Sequence

from .process import Result, StockRace, Word

PARTS = ("point-to-point", "collectives", "one-sided")

# Debian turns both of these one-sided components off unless they are named.
OVER_UCX = {"pml": "ucx", "osc": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any"}
OVER_LIBFABRIC = {
    "pml": "cm",
    "osc": "pt2pt",
    "mtl": "ofi",
    "mtl_ofi_provider_include": "verbs;ofi_rxm",
}

RXM_RACE = StockRace(
    "libfabric's rxm freed an endpoint in MPI_Finalize, then posted to it for a receive in its CQ",
    r"Segmentation fault(.*\n){4}(.*/libfabric\.so.*\n)+.*\(ompi_mtl_ofi_finalize\+",
)


def mpirun(parameters: Mapping[str, Word]) -> list[Word]:
    """The command line, up to the ranks."""
    command: list[Word] = ["mpirun", "--oversubscribe", "--bind-to", "none"]
    for name, value in [("btl", "self"), *parameters.items()]:
        command += ["--mca", name, value]
    return command


def check_job(result: Result, parameters: Mapping[str, Word]) -> list[str]:
    """The lines that the job printed. Only one over libfabric may have lost rxm's race."""
    over_libfabric = parameters.get("mtl") == OVER_LIBFABRIC["mtl"]
    return result.check(RXM_RACE if over_libfabric else None).stdout.splitlines()


def verdicts(parts: Sequence[str], ranks: int) -> list[str]:
    """The lines that a good job prints."""
    return [f"{part}: right on {ranks} ranks" for part in parts]
