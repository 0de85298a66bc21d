"""Races in stock clients that fail them as they end, on hardware too, after their work is done."""

import re

RACES = {
    # Old versions close the event channel under their event thread.
    "rping": r"rdma_get_cm_event: Bad file descriptor\n\Z",
    # libfabric's rxm frees an endpoint, then posts to it for a receive that was still in the CQ.
    "mpirun": r"Segmentation fault(.*\n){4}(.*/libfabric\.so.*\n)+.*\(ompi_mtl_ofi_finalize\+",
}


def lost_a_race_at_its_end(args: list[str], stderr: str) -> bool:
    return any(name in args and re.search(words, stderr) for name, words in RACES.items())
