"""Stock clients under all the restrictions of a strict container at once."""

import json
import shutil
import unittest

import support
from support.container import ContainedFabric, container
from support.mpi import OVER_UCX, mpirun, verdicts
from support.perftest import parse_report
from support.process import run_pair
from support.rdma_cm import has_listener, rping


class Contained(support.FabricTestCase):
    errno = "EPERM"
    gid = ("-x", 1)

    @classmethod
    def make_fabric(cls):
        cls.place = cls.enterClassContext(container(cls.errno))
        return ContainedFabric(cls.place, *cls.fabric_options)

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.fabric.run("true", node="a").check()
        nodes = json.loads(cls.fabric.run(support.product(), "nodes", "--json").check().stdout)
        (node,) = (node for node in nodes["nodes"] if node["name"] == "a")
        cls.address = node["address"]
        device = node["devices"][0]["name"]
        cls.ucx = {"UCX_NET_DEVICES": f"{device}:1", "UCX_TLS": "rc_verbs,ud_verbs"}

    def meet(self, server, client, port=None):
        """The client's result. Without a TCP port, the two meet through rdma_cm."""
        support.require(server[0])

        def is_ready():
            if port:
                return support.is_listening(port, self.place.pid)
            return has_listener(self.fabric, "a")

        sides = self.fabric.command(*server, node="a"), self.fabric.command(*client, node="b")
        return run_pair(*sides, is_ready, env=self.ucx)[1]

    def perftest(self, *command):
        port = support.free_port()
        common = [*command, *self.gid, "-F", "-n", 20, "-s", 100_000, "-p", port]
        result = self.meet(common, [*common, self.address], None if "-R" in command else port)
        self.assertEqual([row.iterations for row in parse_report(result)], [20])

    def rping(self, program):
        support.require(program)
        rping(self.fabric, "-S", 60_000, count=5, address=self.address, program=program)

    def test_doctor_only_warns_of_the_slower_copies(self):
        result = support.run(*self.place.command(support.product(), "doctor", "--json")).check()
        checks = json.loads(result.stdout)["checks"]
        faults = [check["name"] for check in checks if check["status"] != "ok"]
        self.assertEqual(faults, ["process_vm", "rseq"])

    def test_perftest(self):
        self.perftest("ib_write_bw")

    def test_perftest_through_rdma_cm(self):
        self.perftest("ib_read_bw", "-R")

    def test_rping(self):
        self.rping("rping")

    def test_a_program_that_may_not_be_dumped(self):
        support.require("rping")
        unreadable = support.scratch_dir() / "rping"
        shutil.copy(shutil.which("rping"), unreadable)
        unreadable.chmod(0o111)
        self.rping(str(unreadable))

    def test_ucx(self):
        port = support.free_port()
        command = ["ucx_perftest", "-p", port]
        test = ["127.0.0.1", "-t", "tag_bw", "-s", 300_000, "-n", 10, "-w", 1]
        self.assertRegex(self.meet(command, [*command, *test], port).stdout, r"Final: +10 ")

    def test_libfabric(self):
        port = support.free_port()
        command = ["fi_pingpong", "-p", "verbs", "-c", "-e", "msg", "-S", 65536, "-I", 5]
        result = self.meet([*command, "-B", port], [*command, "-P", port, self.address], port)
        self.assertIn("=5 ", result.stdout)

    def test_mpi(self):
        support.require("mpirun", support.program("mpi-check"))
        parts = ["point-to-point"]
        command = mpirun(OVER_UCX)
        for node in "ab":
            rank = self.fabric.local_command(support.program("mpi-check"), *parts, node=node)
            command += ["-np", 1, *rank, ":"]
        # Open MPI itself needs a home.
        home = f"HOME={self.place.temporary}"
        result = support.run(*self.place.command("env", home, *command[:-1]), env=self.ucx)
        self.assertEqual(result.check().stdout.splitlines(), verdicts(parts, 2))


@support.sample("test_rping")
class WithSharedMemory(Contained):
    errno = "ENOSYS"
    fabric_options = ("--share-memory",)


@support.sample("test_rping")
class HnsOnPackets(Contained):
    errno = "ENOSYS"
    fabric_options = ("--adapter", "hns", *support.PACKET_PATH)


@support.long
class HnsWithSharedMemory(Contained):
    fabric_options = ("--adapter", "hns", "--share-memory")


@support.long
class InfiniBandOnPackets(Contained):
    gid = ()
    fabric_options = ("--link-layer", "ib", "--share-memory", *support.PACKET_PATH)


class Subnets(unittest.TestCase):
    def test_the_manager_brings_up_a_topology_from_a_pipe(self):
        support.require("ibnetdiscover")
        topology = 'Switch 2 "S" # "lonely"\n[1] "H"[1]\n\nCa 1 "H"\n[1] "S"[1]\n'
        run = [support.product(), "run", "--private", "--topology", "/dev/stdin", "ibnetdiscover"]
        with container() as place:
            command = place.command("sh", "-c", 'cat | "$@"', "sh", *run)
            result = support.run(*command, stdin=topology).check()
        self.assertRegex(result.stdout, r'"lonely" \w+ port 0 lid [1-9]')


if __name__ == "__main__":
    support.main()
