"""Every shell command that the manual shows works as it stands."""

import re
import shlex
import shutil
import unittest

import support
from project.links_test import PAGES
from support.mpi import RXM_RACE
from support.namespace import namespace

TIMEOUT_S = 400

# Commands that begin so are left out.
ELSEWHERE = {
    "make ": "the build's own tests run it",
    "BENCH_HTSIM=": "it needs htsim",
    "sudo ": "it changes the machine",
    "build/fuzz/": "it needs a finding",
    "cp examples/": "the tutorial has a test of its own",
    "ibdmchk ": "it crashes as it exits, so the test of `route` runs it",
    "tcpdump ": "it needs root",
    "docker ": "it needs a daemon and an image",
    "ibnetdiscover ": "it needs a real cluster",
    "verbfab route --tables /var/log": "it needs a real cluster",
    "verbfab run --wire 192.0.2.": "it needs two machines",
    "verbfab run --node a -- valkey": "no package of Valkey has RDMA",
    "verbfab wait listener a:6379": "no package of Valkey has RDMA",
    "verbfab run --node b -- valkey": "no package of Valkey has RDMA",
    "verbfab run --private --adapter usnic": "Debian's libfabric lacks the provider",
    "verbfab run -- mpiexec": "Debian's mpiexec is Open MPI's",
}
# Commands that show a failure, and their status.
FAILING = {
    "verbfab route ring:5 --engine minhop": 3,
}
# A job that has this may lose rxm's race once its work is done. The file then keeps its stderr.
OVER_RXM, LOST_RACE = "--mca mtl ofi", "lost-race"
DISCOVERY = "verbfab run --private --topology fat-tree:4,2 -- ibnetdiscover >cluster.topo"
# What a page takes for granted.
GIVEN = {
    "commands.md": "verbfab run --private --capture traffic.pcap -- ./my-test",
    "counters.md": "verbfab up --topology fat-tree:4,2",
    "faults.md": "verbfab up",
    "routing.md": DISCOVERY,
    "topologies.md": DISCOVERY,
    "watching.md": f"{DISCOVERY}; verbfab up --topology ring:3",
}
# The reader's own files.
FILES = {
    "my-test": "#!/bin/sh\nrping -s -C 2 & verbfab wait listener default:7174\n"
    "rping -c -a 127.0.0.1 -C 2; wait\n",
    "Makefile": "check:\n\t./my-test\n",
}


def blocks_of(page):
    return re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def as_run(command):
    if command.startswith(tuple(ELSEWHERE)):
        return ":"
    for start, status in FAILING.items():
        if command.startswith(start):
            return f"status=0; eval {shlex.quote(command)} || status=$?; [ $status = {status} ]"
    if OVER_RXM in command:
        return f"{command} 2>{LOST_RACE} | tee job.out && rm {LOST_RACE} || grep one-sided job.out"
    return command


def readers_folder():
    folder = support.scratch_dir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    (folder / "my_test").symlink_to("my-test")
    shutil.copy(support.program("mpi-check"), folder / "program")
    return folder


class Commands(unittest.TestCase):
    def follow(self, page):
        commands = "".join(blocks_of(page)).replace("\\\n", "").splitlines()
        folder = readers_folder()
        tools = support.unpacked() / "usr/sbin"
        script = [
            f"cd {folder}; export VERBFAB_RUNTIME_DIR=$PWD",
            f"PATH={support.product().parent}:$PATH:{tools}",
            "trap 'verbfab down; verbfab down --fabric lab' EXIT; trap exit TERM",
            GIVEN.get(page.name, ":"),
            *map(as_run, commands),
        ]
        with self.subTest(page.name), namespace("reader") as machine:
            shell = machine.command("bash", "-exo", "pipefail", "-c", "\n".join(script))
            support.run(*shell, timeout=TIMEOUT_S).check()
            if (folder / LOST_RACE).exists():
                support.Result(["mpirun"], 1, "", (folder / LOST_RACE).read_text()).check(RXM_RACE)

    def test_pages(self):
        for page in PAGES:
            if blocks_of(page) and page.name != "recipes.md":
                self.follow(page)

    @support.long
    def test_recipes(self):
        self.follow(support.SOURCE / "docs/guide/recipes.md")


if __name__ == "__main__":
    support.main()
