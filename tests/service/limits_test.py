"""Input past the limits of docs/reference/limits.md is refused, and the fabric goes on."""

import sys

import support
from support.sandbox import SandboxTest

# Repeats one command of rdma_user_cm.h until it fails, reads an event, and tries once more.
FLOOD = """
import ctypes, errno, os, struct, sys
CREATE_ID, GET_EVENT, WRITE_EVENT, TCP, USER_EVENT = 0, 12, 24, 0x106, 18
fd = os.open("/dev/infiniband/rdma_cm", os.O_RDWR | os.O_NONBLOCK)
answer = ctypes.create_string_buffer(1024)
def command(number, layout, *fields):
    body = struct.pack(layout, *fields)
    return struct.pack("IHH", number, len(body), len(answer)) + body
create = command(CREATE_ID, "QQH6x", 1, ctypes.addressof(answer), TCP)
os.write(fd, create)
post = command(WRITE_EVENT, "4sIIIQ", answer[:4], 0, USER_EVENT, 0, 0)
try:
    for count in range(2_000_000):
        os.write(fd, post if sys.argv[1] == "events" else create)
except OSError as failure:
    print(count, errno.errorcode[failure.errno])
os.write(fd, post if sys.argv[1] != "events" else command(GET_EVENT, "Q", ctypes.addressof(answer)))
os.write(fd, post)
"""


class Limits(SandboxTest):
    def flood(self, what):
        command = ("run", "--private", "--check", sys.executable, "-c", FLOOD, what)
        return self.verbfab(*command, timeout=500).check()

    def test_a_program_that_reads_no_rdma_cm_events_is_stopped_until_it_does(self):
        result = self.flood("events")
        self.assertEqual(result.stdout, "131072 ENOBUFS\n")
        self.assertIn("rdma_get_cm_event", result.stderr)

    @support.long
    def test_rdma_cm_identifiers(self):
        result = self.flood("identifiers")
        self.assertEqual(result.stdout, "1048575 ENOMEM\n")
        self.assertIn("1048576 identifiers", result.stderr)

    def test_rules(self):
        rules = self.runtime / "rules"
        rules.write_text("".join(f"drop qp={index + 100}\n" for index in range(1024)))
        self.up("--faults", rules)
        self.assert_fails(self.verbfab("fault", "add", "drop"), 1, "1024 fault rules")
        self.verbfab("fault", "clear").check()
        self.assert_fails(self.verbfab("fault", "add", "drop qp=" + "0" * 400), 2, "400")
        self.verbfab("fault", "add", "drop").check()

    def test_names(self):
        for option, most in (("--fabric", 64), ("--node", 64), ("--device-name", 32)):
            self.verbfab("run", option, "n" * most, "ibv_devinfo").check()
            self.assert_fails(self.verbfab("run", option, "n" * (most + 1), "true"), 2, str(most))

    def assert_holds_nodes(self, most, *options):
        self.up(*options)
        script = 'for i in $(seq "$1"); do "$V" run --node "n$i" true || exit; done'
        command = ("bash", "-c", script, "bash", most - 1)
        support.run(*command, env={**self.env, "V": str(support.product())}, timeout=500).check()
        self.assert_fails(self.verbfab("run", "--node", "more", "true"), 1, str(most))
        self.verbfab("run", "--node", "n1", "ibv_devinfo").check()

    @support.long
    def test_nodes(self):
        self.assert_holds_nodes(4096)

    @support.long
    def test_nodes_on_one_switch(self):
        self.assert_holds_nodes(254, "--link-layer", "ib")


if __name__ == "__main__":
    support.main()
