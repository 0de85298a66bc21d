"""The current rdma-core, UCX, libfabric and Valkey, from conda-forge. `make test-conda` runs this.

VERBFAB_TEST_VALKEY names a folder with another build of Valkey's programs.
"""

import os
import shutil
import signal
from pathlib import Path

import support
from clients import libfabric_test, ucx_test
from mlx5.clients_test import MLX5
from mlx5.ucx_test import DEVX_OFF, Matrix, PerftestSettings, UcpCase
from support.conda import built_against, conda_environment, require_conda_tests
from support.middleware import MIB, MiddlewareCase, bytes_received
from support.process import run_pair
from support.rdma_cm import run_cm_pair
from support.subnet import OnSubnet
from support.workspace import product

PACKAGES = ("rdma-core", "ucx", "libfabric", "valkey-server")


def conda():
    require_conda_tests()
    return conda_environment(*PACKAGES)


def setUpModule():
    conda()


class RdmaCore(MiddlewareCase):
    transports = ("rc", "uc", "ud", "srq")

    def test_checked_messages(self):
        for transport in self.transports:
            port = support.free_port()
            server = [conda() / f"bin/ibv_{transport}_pingpong", "-g", 1, "-p", port]
            server += ["-c", "-e", "-s", 4096, "-n", 100]
            with self.subTest(transport), self.expect_traffic({"a": 4096 * 100}):
                for side in self.fabric.run_pair(server, [*server, "127.0.0.1"], port):
                    self.assertNotIn("invalid data", side.stdout)

    def test_connection_manager(self):
        command = [conda() / "bin/rping", "-V", "-C", 10, "-S", 4096, "-p", support.free_port()]
        command += ["-a", self.address("a")]
        with self.expect_traffic({"a": 4096 * 10}):
            run_cm_pair(self.fabric, [*command, "-s"], [*command, "-c"])


class MendedProvider(MiddlewareCase):
    def test_the_wrappers_for_its_old_bugs_do_no_harm(self):
        suite = product().with_name("verbfab-conformance")
        environment = {"LD_LIBRARY_PATH": str(conda() / "lib")}
        self.assertIn(str(conda()), support.run("ldd", suite, env=environment).check().stdout)
        self.fabric.run(suite, "cq.next_poll", "send.inline", "mw.", env=environment).check()


class RdmaCoreOnHns(RdmaCore):
    fabric_options = ("--adapter", "hns")
    transports = ("rc", "ud", "srq")


class RdmaCoreOnMlx5(RdmaCore):
    fabric_options = MLX5


class Ucx(ucx_test.Ucx):
    @property
    def program(self):
        return conda() / "bin/ucx_perftest"


class UcxOnMlx5(PerftestSettings, Ucx):
    def keep_devx(self):
        """Without it, UCX 1.22's strong fence reads with a key that it has marked as invalid."""
        self.ucx_variants = [v for v in self.ucx_variants if not DEVX_OFF.keys() & v.keys()]

    def test_put(self):
        self.keep_devx()
        super().test_put()

    def test_get(self):
        self.keep_devx()
        super().test_get()


class UcpOnMlx5(Matrix, UcpCase):
    @property
    def program(self):
        return built_against(conda(), "ucp", "-lucp", "-lucs")


class UcpOnMlx5InfiniBand(OnSubnet, UcpOnMlx5):
    pass


class Libfabric(libfabric_test.Libfabric):
    """The package has no programs, so the system's fi_pingpong loads its libraries."""

    @property
    def environment(self):
        return {"LD_LIBRARY_PATH": str(conda() / "lib")}

    def test_the_libraries_are_condas(self):
        loaded = support.run("ldd", shutil.which("fi_pingpong"), env=self.environment).check()
        for library in ("libfabric", "libibverbs", "librdmacm"):
            self.assertIn(f"{library}.so.1 => {conda()}/", loaded.stdout)


class LibfabricOnMlx5(Libfabric):
    fabric_options = MLX5


class Usnic(MiddlewareCase):
    fabric_options = ("--adapter", "usnic")
    iterations = 20

    def setUp(self):
        support.require("fi_info", "fi_pingpong")
        self.environment = {"LD_LIBRARY_PATH": str(conda() / "lib")}

    def test_the_provider_offers_the_device_at_the_nodes_address(self):
        command = ["fi_info", "-p", "usnic", "-t", "FI_EP_DGRAM", "-v"]
        result = self.fabric.run(*command, node="a", env=self.environment).check()
        self.assertIn("name: usnic_0", result.stdout)
        self.assertIn(f"src_addr: fi_sockaddr_in://{self.address('a')}:", result.stdout)

    def test_a_killed_service_ends_both_sides_with_an_error(self):
        port = support.free_port()
        command = ["fi_pingpong", "-p", "usnic", "-S", 4096, "-I", 10**9]
        with (
            support.Fabric(*self.fabric_options) as fabric,
            fabric.start(*command, "-B", port, node="a", env=self.environment) as server,
        ):
            server.wait_for(lambda: support.is_listening(port), "the server's socket")
            command += ["-P", port, "127.0.0.1"]
            with fabric.start(*command, node="b", env=self.environment) as client:
                client.wait_for(lambda: bytes_received(fabric, "a") > 10**5, "traffic")
                os.kill(fabric.query("status")["pid"], signal.SIGKILL)
                for side in (server, client):
                    self.assertNotEqual(side.wait(20).returncode, 0)

    def test_checked_messages_leave_no_finding(self):
        server, client = self.on_nodes()
        for size in (1, 4096):
            port = support.free_port()
            command = ["fi_pingpong", "-p", "usnic", "-c", "-S", size, "-I", self.iterations]
            traffic = dict.fromkeys("ab", size * self.iterations)
            with self.subTest(size), self.expect_traffic(traffic):
                sides = run_pair(
                    [*server, *command, "-B", port],
                    [*client, *command, "-P", port, self.address("a")],
                    lambda port=port: support.is_listening(port),
                    env=self.environment,
                )
                for side in sides:
                    self.assertIn(f"={self.iterations} ", side.stdout.splitlines()[-1])
        log = self.fabric.query("log")["entries"]
        self.assertEqual([entry for entry in log if entry["kind"] != "note"], [])


class Valkey(MiddlewareCase):
    def setUp(self):
        self.folder = Path(os.environ.get("VERBFAB_TEST_VALKEY") or conda() / "bin")
        usage = support.run(self.folder / "valkey-cli", "--help")
        if "--rdma" not in usage.stdout + usage.stderr:
            self.skipTest("this Valkey is built without RDMA; VERBFAB_TEST_VALKEY names another")

    def test_server_client_and_benchmark(self):
        address, port = self.address("a"), support.free_port()
        server = [self.folder / "valkey-server", "--port", 0, "--save", ""]
        server += ["--rdma-bind", address, "--rdma-port", port, "--protected-mode", "no"]
        # Longer than the transport's receive buffer, so that it is handed over several times.
        value = "0123456789abcde" * (MIB // 5)

        def client(name, *arguments, **how):
            command = [self.folder / name, "--rdma", "-h", address, "-p", port, *arguments]
            return self.fabric.run(*command, node="b", **how).check().stdout

        with self.fabric.start(*server, node="a") as serving:
            serving.wait_for_output("Ready to accept connections")
            with self.expect_traffic(dict.fromkeys("ab", len(value))):
                self.assertEqual(client("valkey-cli", "-x", "set", "long", stdin=value), "OK\n")
                self.assertTrue(client("valkey-cli", "get", "long") == f"{value}\n")
            client("valkey-benchmark", "-c", 8, "-n", 2000, "-t", "incr", "-q")
            self.assertEqual(client("valkey-cli", "get", "counter:__rand_int__"), "2000\n")
            serving.stop().check()


if __name__ == "__main__":
    support.main()
