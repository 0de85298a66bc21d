"""Checked traffic while programs are killed and stopped. `make soak` is the long run."""

import os
from pathlib import Path

import support
from cli.sandbox import SandboxTest

MODES = 4
KILLS = int(os.environ.get("VERBFAB_SOAK_KILLS", "160")) // MODES
SEED = int(os.environ.get("VERBFAB_SOAK_SEED", "1"))


class SoakTest(SandboxTest):
    def use(self):
        return self.query("status")["nodes"][0]["devices"][0]["resources"]

    def soak(self, *options):
        descriptors = Path(f"/proc/{self.up(*options)['pid']}/fd")
        idle_use, idle_count = self.use(), len(list(descriptors.iterdir()))
        result = self.verbfab("run", support.program("soak"), KILLS, SEED, timeout=60 + KILLS)
        self.assertEqual((result.check().stdout, result.stderr), (f"{KILLS} kills\n", ""))
        support.wait_until(lambda: self.use() == idle_use, "the objects' release")
        support.wait_until(
            lambda: len(list(descriptors.iterdir())) <= idle_count, "descriptors to close"
        )

    def test_direct_path(self):
        self.soak()

    def test_direct_path_with_shared_memory(self):
        self.soak("--share-memory")

    def test_packet_path(self):
        self.soak("--path", "packet")

    def test_packet_path_with_shared_memory(self):
        self.soak("--path", "packet", "--share-memory")


if __name__ == "__main__":
    support.main()
