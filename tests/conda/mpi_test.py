"""conda-forge's MPICH and Open MPI 5 run tests/mpi. `make test-conda` runs this."""

import functools
import subprocess

import support
from support.conda import conda_environment, require_conda_tests
from support.middleware import MIB, MiddlewareCase, ucx_settings
from support.mpi import PARTS, verdicts

NODES = ("a", "b")
TIMEOUT_S = 60
OVER_LIBFABRIC = {
    "MPIR_CVAR_NOLOCAL": "1",
    "MPIR_CVAR_CH4_NETMOD": "ofi",
    "FI_PROVIDER": "verbs;ofi_rxm",
}


def setUpModule():
    require_conda_tests()


@functools.cache
def installation(package):
    """The package's prefix, with the job built against it in bin/job."""
    prefix = conda_environment(package)
    sources = sorted((support.SOURCE / "tests/mpi").glob("*.c"))
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi"]
    subprocess.run(["cc", "-D_GNU_SOURCE", *sources, "-o", prefix / "bin/job", *flags], check=True)
    return prefix


class Mpi(MiddlewareCase):
    def complete(self, package, options, env, parts=PARTS):
        prefix = installation(package)
        # MPICH's launcher describes the machine to its ranks, so it must see the adapter too.
        command = self.fabric.command(prefix / "bin/mpiexec", *options)
        for node in NODES:
            rank = self.fabric.command(prefix / "bin/job", *parts, node=node)
            command += ["-np", 1, *rank, ":"]
        with self.expect_traffic(dict.fromkeys(NODES, MIB)):
            result = support.run(*command[:-1], env=env, timeout=TIMEOUT_S).check()
        self.assertEqual(result.stdout.splitlines(), verdicts(parts, len(NODES)))

    def test_mpich_over_libfabric(self):
        self.complete("mpich", [], OVER_LIBFABRIC, parts=PARTS[:1])

    def test_mpich_over_libfabric_with_a_heap_that_shrinks(self):
        """This build loads UCX too, whose hook on sbrk hides a trim from libfabric's cache."""
        self.complete("mpich", [], {**OVER_LIBFABRIC, "UCX_MEM_MMAP_HOOK_MODE": "none"})

    def test_mpich_over_ucx(self):
        env = {"MPIR_CVAR_CH4_NETMOD": "ucx", **ucx_settings(self.fabric, NODES[0])}
        self.complete("mpich", [], {**env, "MPIR_CVAR_NOLOCAL": "1"})

    def test_open_mpi_over_ucx(self):
        options = ["--oversubscribe", "--bind-to", "none"]
        for name, value in {"pml": "ucx", "osc": "ucx", "btl": "self"}.items():
            options += ["--mca", name, value]
        options += ["--mca", "pml_ucx_tls", "any", "--mca", "pml_ucx_devices", "any"]
        env = ucx_settings(self.fabric, NODES[0])
        self.complete("openmpi>=5", options, env, parts=PARTS[:2])
        # UCX's strong fence reads through a key that only its mlx5 code makes.
        self.complete("openmpi>=5", options, {**env, "UCX_FENCE_MODE": "weak"}, parts=PARTS[2:])


if __name__ == "__main__":
    support.main()
