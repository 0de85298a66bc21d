"""--share-memory shares registered pages, and does the program no harm."""

import functools
import re
import sys
from pathlib import Path

import support

GIBIBYTE_CASE = "cap_counts_all_regions"
PRIVILEGED_CASES = """
    pages_move_among_threads pinned_pages_stay shared_futexes_are_woken fork_during_registration
    mem_file_keeps_pages_in_place inheriting_mutex_keeps_pages_in_place
"""
# It holds the lock of a move for some seconds, and says whether a copy has waited for that.
COPY_DURING_MOVE = """
import ctypes, fcntl, os, sys, threading
lock = os.open("/proc/self", os.O_RDONLY)
fcntl.flock(lock, fcntl.LOCK_EX)
ended = threading.Event()
timer = threading.Timer(float(sys.argv[1]), lambda: (ended.set(), os.close(lock)))
timer.start()
ctypes.CDLL(None).process_vm_readv(os.getpid(), None, None, None, None, None)
print(ended.is_set())
timer.cancel()
"""


@functools.cache
def programs():
    """The program that has each case."""
    paths = map(support.program, ("shared_pages", "shared_pages_kernel"))
    return {case: path for path in paths for case in support.run(path).check().stdout.split()}


def page_files(pid):
    """The inodes of the page files that a process maps."""
    maps = Path(f"/proc/{pid}/maps").read_text()
    return set(re.findall(r"(\d+) +/memfd:verbfab-pages", maps))


class ShareMemoryTest(support.FabricTestCase):
    fabric_options = ("--share-memory",)

    def run_case(self, case):
        result = self.fabric.run(programs()[case], case)
        self.assertEqual(result.check().stderr, "")

    def test_what_programs_do_to_registered_memory(self):
        for case in sorted(programs().keys() - {GIBIBYTE_CASE}):
            with self.subTest(case):
                self.run_case(case)

    def test_pages_move_among_busy_threads_with_privilege(self):
        for case in PRIVILEGED_CASES.split():
            with self.subTest(case):
                command = (programs()[case], case)
                options = ("--share-memory",)
                support.run_private(*command, options=options, privileged=True).check()

    @support.long
    def test_the_cap_counts_all_regions(self):
        self.run_case(GIBIBYTE_CASE)

    def test_nothing_moves_without_the_option(self):
        result = support.run_private(support.program("shared_pages"), "pages_move_and_return")
        self.assertIn("shared(memory)", result.stderr)

    def test_a_process_without_a_device_minds_moves_only_with_the_option(self):
        command = (sys.executable, "-c", COPY_DURING_MOVE)
        self.assertEqual(self.fabric.run(*command, 0.1).check().stdout, "True\n")
        self.assertEqual(support.run_private(*command, 5).check().stdout, "False\n")

    def test_perftest_maps_its_peers_smallest_buffer(self):
        support.require("ib_write_lat")
        port = support.free_port()
        command = ["sh", "-c", 'echo $$; exec "$@"', "sh", "ib_write_lat", "-s", 2, "-D", 600]
        command += ["-F", "-x", support.Fabric.gid_index, "-p", port]
        with self.fabric.start(*command, node="a") as server:
            server.wait_for(lambda: support.is_listening(port), "the server")
            with self.fabric.start(*command, "127.0.0.1", node="b") as client:
                client.wait_for_output("\n")
                pid = client.output().split()[0]
                client.wait_for(lambda: len(page_files(pid)) == 2, "both page files")


if __name__ == "__main__":
    support.main()
