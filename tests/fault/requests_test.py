"""The rules complete, late and event have the consequences that hardware has."""

import time

import support
from support.perftest import run_perftest
from support.rdma_cm import node_address, serving
from support.subnet import OnSubnet

OK, LOC_LEN, LOC_PROT, FLUSH, REM_INV_REQ, REM_ACCESS, REM_OP, RETRY = 0, 1, 4, 5, 9, 10, 11, 12
CQ_ERR, QP_FATAL, QP_REQ_ERR, QP_ACCESS_ERR, COMM_EST, SQ_DRAINED = range(6)
PATH_MIG_ERR, SRQ_ERR, SRQ_LIMIT, LAST_WQE, REREGISTER, GID_CHANGE = 7, 14, 15, 16, 17, 18
RTS, SQD, ERR = 3, 4, 6


class RuleCase(support.FabricTestCase):
    def rules(self, *rules):
        self.fabric.query("fault", "clear")
        for rule in rules:
            self.fabric.query("fault", "add", rule)

    def device(self, node):
        return self.fabric.run("ibv_devinfo", "-v", node=node).check().stdout

    def await_event(self, name, node):
        with self.fabric.start("stdbuf", "-oL", "ibv_asyncwatch", node=node) as watcher:
            watcher.wait_for_output("async event FD")
            self.rules(f"event type={name} node={self.fabric.node_name(node)}")
            watcher.wait_for_output(f"IBV_EVENT_{name}")


class Requests(RuleCase):
    beside = ()

    def probe(self, rule, how, count):
        self.rules(*self.beside, rule)
        lines = self.fabric.run(support.program("fault_probe"), how, count).check().stdout
        return {
            words[0]: [int(w) for w in words[1:]] for words in map(str.split, lines.splitlines())
        }

    def expect(self, rule, how, count, **expected):
        found = self.probe(rule, how, count)
        self.assertEqual({key: found[key] for key in expected}, expected, rule)

    def test_a_local_error_flushes_the_rest_and_spares_the_peer(self):
        rule = "complete status=RETRY_EXC_ERR opcode=write nth=3"
        self.expect(rule, "write", 4, sends=[OK, OK, RETRY, FLUSH], states=[ERR, RTS], events=[])

    def test_a_remote_error_fails_the_peer(self):
        rule = "complete status=IBV_WC_REM_ACCESS_ERR"
        self.expect(rule, "write", 1, sends=[REM_ACCESS], events=[QP_ACCESS_ERR], arrived=[0])
        rule = "complete status=rem_inv_req_err"
        self.expect(rule, "send", 2, sends=[REM_INV_REQ, FLUSH], receives=[LOC_LEN, FLUSH])

    def test_a_failed_receive_fails_its_sender(self):
        rule = "complete status=LOC_PROT_ERR opcode=recv nth=2"
        self.expect(rule, "send", 3, sends=[OK, REM_OP, FLUSH], receives=[OK, LOC_PROT, FLUSH])

    def test_late_requests_wait_side_by_side_and_read_their_buffers_last(self):
        start = time.monotonic()
        self.expect("late time=400ms", "write", 60, sends=[OK] * 60, arrived=[2])
        self.assertTrue(0.4 < time.monotonic() - start < 12)
        self.expect("late", "inline", 1, sends=[OK], arrived=[1])


class RequestsAsPackets(Requests):
    beside = ("drop rate=0",)


class Events(RuleCase):
    def test_events_wait_for_something_to_hit(self):
        for name, events, states in (
            ("QP_FATAL nth=2", [QP_FATAL], [ERR, RTS]),
            ("CQ_ERR", [CQ_ERR, QP_FATAL], [RTS, ERR]),
            ("SQ_DRAINED", [SQ_DRAINED], [RTS, SQD]),
            ("GID_CHANGE", [GID_CHANGE], [RTS, RTS]),
            ("CLIENT_REREGISTER", [REREGISTER], [RTS, RTS]),
            ("QP_REQ_ERR nth=2", [QP_REQ_ERR], [ERR, RTS]),
            ("QP_ACCESS_ERR nth=2", [QP_ACCESS_ERR], [ERR, RTS]),
            ("COMM_EST nth=2", [COMM_EST], [RTS, RTS]),
            ("PATH_MIG_ERR nth=2", [PATH_MIG_ERR], [RTS, RTS]),
            ("QP_LAST_WQE_REACHED", [LAST_WQE], [RTS, ERR]),
            ("SRQ_ERR", [SRQ_ERR, QP_FATAL, LAST_WQE], [RTS, ERR]),
            ("SRQ_LIMIT_REACHED", [SRQ_LIMIT], [RTS, RTS]),
        ):
            with self.subTest(name):
                self.rules(f"event type={name}")
                how = "shared" if "SRQ" in name or "WQE" in name else "write"
                shown = self.fabric.run(support.program("fault_probe"), how, 0).check().stdout
                self.assertIn(f"events {' '.join(map(str, events))}\n", shown)
                self.assertIn(f"states {states[0]} {states[1]}\n", shown)

    def test_a_dead_device_can_be_opened_again(self):
        self.rules("event type=DEVICE_FATAL")
        self.assertNotEqual(
            self.fabric.run(support.program("fault_probe"), "write", 1).returncode, 0
        )
        self.fabric.run(support.program("fault_probe"), "write", 1).check()
        self.assert_no_finding("failed with EIO")

    def assert_no_finding(self, text):
        entries = self.fabric.query("log")["entries"]
        self.assertEqual({entry["kind"] for entry in entries if text in entry["text"]}, {"fault"})

    def test_clearing_puts_a_pulled_cable_back(self):
        self.rules("event type=PORT_ERR")
        support.wait_until(lambda: "PORT_DOWN" in self.fabric.run("ibv_devinfo").stdout, "it fell")
        self.rules()
        self.assertIn("PORT_ACTIVE", self.fabric.run("ibv_devinfo").stdout)

    def test_the_port_events_move_the_cable(self):
        self.fabric.run("true", node="cut").check()
        self.fabric.query("link", "down", "cut")
        self.await_event("PORT_ACTIVE", "cut")
        self.assertIn("PORT_ACTIVE", self.device("cut"))

    def test_the_cable_of_any_adapter_is_pulled(self):
        with support.Fabric("--devices", 2, "--fault", "event type=PORT_ERR") as fabric:
            second = ("ibv_devinfo", "-d", "rxe1")
            support.wait_until(lambda: "PORT_DOWN" in fabric.run(*second).stdout, "it fell")

    def test_an_address_comes_and_goes(self):
        for count in (3, 2):
            self.await_event("GID_CHANGE", "moved")
            self.assertEqual(self.device("moved").count("GID["), count)

    def cm_calls(self, case):
        return (support.program("cm_calls"), node_address(self.fabric, "a"), case)

    def test_an_identifier_hears_its_events(self):
        for name, case in (
            ("ADDR_CHANGE", "address_changed"),
            ("MULTICAST_ERROR", "join_failed"),
            ("TIMEWAIT_EXIT", "time_wait_ended"),
        ):
            with self.subTest(name):
                self.rules(f"event type={name}")
                self.assertIn("ok", self.fabric.run(*self.cm_calls(case), node="a").check().stdout)

    def test_a_listener_whose_device_was_removed_frees_its_port(self):
        with self.fabric.start(*self.cm_calls("device_removed"), node="a") as program:
            program.wait_for_output("listening")
            self.rules("event type=DEVICE_REMOVAL")
            self.assertIn("ok device_removed", program.wait().stdout)

    def test_rping_hears_the_events_of_rdma_cm(self):
        address = node_address(self.fabric, "a")
        attempts = ("UNREACHABLE", "REJECTED", "CONNECT_ERROR")
        for name in ("ADDR_ERROR", "ROUTE_ERROR", *attempts, "DISCONNECTED"):
            with self.subTest(name), serving(self.fabric, "rping", "-s", node="a"):
                self.rules(f"event type={name} node={self.fabric.node_name('b')}")
                command = ("stdbuf", "-oL", "rping", "-c", "-d", "-a", address)
                with self.fabric.start(*command, node="b") as client:
                    support.wait_until(lambda: "ended" in self.listing(), "the rule fired")
                    # It may never end, if it is disconnected before its main thread has woken.
                    client.wait_for_output(f"RDMA_CM_EVENT_{name}")
                self.assert_no_finding(name)

    def listing(self):
        return str(self.fabric.query("fault", "list"))


class EventsOnInfiniBand(OnSubnet, RuleCase):
    def test_the_tables_change(self):
        for name, entry in (
            ("PKEY_CHANGE", "pkeys/31"),
            ("GID_CHANGE", "gids/7"),
            ("SM_CHANGE", "sm_sl"),
        ):
            with self.subTest(name):
                before = self.fabric.read_port("b", entry)
                self.await_event(name, "b")
                self.assertNotEqual(self.fabric.read_port("b", entry), before)

    def test_the_manager_routes_a_new_lid(self):
        manager = self.fabric.hosts[0]
        for node in ("b", manager):
            before = self.fabric.read_port(node, "lid")
            self.await_event("LID_CHANGE", node)
            run_perftest(self.fabric, "ib_write_bw", "-n", 5)
            self.assertNotEqual(self.fabric.read_port(node, "lid"), before)
        known = self.fabric.read_port("b", "sm_lid")
        self.assertEqual(known, self.fabric.read_port(manager, "lid"))


if __name__ == "__main__":
    support.main()
