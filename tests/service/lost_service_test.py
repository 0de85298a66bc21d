"""When the service ends under its programs, they get errors, and nothing of the fabric stays."""

import os
import signal

import support
from support.sandbox import SandboxTest, guardian_of, wait_for_end

PATIENCE_S = 20
HNS = ("--adapter", "hns")
FOR_EVER = 10**9
CLIENTS = [
    ("ibv_rc_pingpong", "-g", 1, "-n", FOR_EVER),
    ("ibv_rc_pingpong", "-g", 1, "-n", FOR_EVER, "-e"),
    ("ibv_srq_pingpong", "-g", 1, "-n", FOR_EVER),
    ("ibv_ud_pingpong", "-g", 1, "-n", FOR_EVER, "-e"),
    ("ib_send_bw", "-x", 1, "-F", "-n", 5 * 10**6),
    ("ib_write_bw", "-x", 1, "-F", "-n", 5 * 10**6),
    ("ib_read_lat", "-x", 1, "-F", "-n", 10**6, "-s", 65536, "-e"),
]


class LostService(SandboxTest):
    def waiting(self, *cases, options=()):
        program = self.start("run", *options, "--", support.program("lose_service"), *cases)
        program.wait_for_output("ready")
        return program

    def assert_passes(self, program, *cases):
        result = program.wait(PATIENCE_S).check()
        self.assertEqual(result.stdout, "ready\n" + "".join(f"ok {case}\n" for case in cases))
        return result

    def kill_under(self, *cases, options=()):
        program = self.waiting(*cases, options=options)
        service = self.query("status")["pid"]
        guardian = guardian_of(service)
        os.killpg(os.getpgid(service), signal.SIGKILL)
        self.assertIn(f"(pid {service}) was killed", self.assert_passes(program, *cases).stderr)
        wait_for_end(guardian)
        self.assertEqual(self.fabrics(), [])

    def test_every_wait_ends_and_every_request_is_flushed(self):
        for adapter in ((), HNS):
            for more in ((), support.SERVICE_PATH, ("--share-memory",)):
                with self.subTest(options=adapter + more):
                    self.kill_under("verbs", "late_receives", options=adapter + more)

    def test_a_program_may_free_its_queue_pairs_in_spite_of_the_error(self):
        for adapter in ((), HNS):
            with self.subTest(options=adapter):
                self.kill_under("disassociated", options=adapter)

    def test_waits_for_management_devices_end(self):
        self.kill_under("management", options=("--topology", "ring:3"))

    def test_down_gives_programs_the_same(self):
        program = self.waiting("verbs", "late_receives")
        self.verbfab("down").check()
        self.assertEqual(self.fabrics(), [])
        self.assertNotIn("killed", self.assert_passes(program, "verbs", "late_receives").stderr)

    def test_the_next_fabric_starts_at_once_and_serves_no_earlier_program(self):
        earlier = self.waiting("successor")
        os.kill(self.query("status")["pid"], signal.SIGKILL)
        later = self.waiting("successor")
        self.assert_passes(earlier, "successor")
        self.assertEqual(self.query("status")["programs"], 1)
        later.stop()

    def test_a_killed_guardian_is_replaced(self):
        program = self.waiting("verbs")
        service = self.query("status")["pid"]
        first = guardian_of(service)
        os.kill(first, signal.SIGKILL)
        wait_for_end(first)
        guardian_of(service)
        os.kill(service, signal.SIGKILL)
        self.assert_passes(program, "verbs")

    def test_without_a_guardian_the_event_still_comes_and_posts_fail(self):
        program = self.waiting("unguarded")
        self.kill_with_guardian(self.query("status")["pid"])
        self.assert_passes(program, "unguarded")

    def test_a_program_that_outlives_its_killed_private_run_gets_errors(self):
        script = f"{support.program('lose_service')} verbs; echo status $?"
        run = self.start("run", "--private", "--", "sh", "-c", f"({script}); true")
        run.wait_for_output("ready")
        service = self.query("status", "--fabric", *self.fabrics())["pid"]
        guardian = guardian_of(service)
        run.send_signal(signal.SIGKILL)
        support.wait_until(lambda: "status" in run.output(), "the program's end", PATIENCE_S)
        self.assertEqual(run.output(), "ready\nok verbs\nstatus 0\n")
        wait_for_end(service)
        wait_for_end(guardian)
        self.assertEqual(self.fabrics(), [])


class StockClients(SandboxTest):
    def kill_under(self, options, server, client, env=None):
        """Both sides must end by themselves, and the client with a failure."""
        support.require(server[0])
        service = self.up(*options)["pid"]
        port = support.free_port()
        sides = [self.start("run", "--node=a", "--", *server, "-p", port, env=env)]
        sides[0].wait_for(lambda: support.is_listening(port), "the server's socket")
        sides.append(self.start("run", "--node=b", "--", *client, "-p", port, "127.0.0.1", env=env))
        sides[1].wait_for(self.has_traffic, "traffic")
        os.kill(service, signal.SIGKILL)
        result = sides[1].wait(PATIENCE_S)
        self.assertNotEqual(result.returncode, 0, result)
        sides[0].wait(PATIENCE_S)

    def has_traffic(self):
        counter = "cat /sys/class/infiniband/*/ports/1/counters/port_rcv_packets"
        return int(self.verbfab("run", "--node=a", "sh", "-c", counter).check().stdout) > 8

    def test_a_sample(self):
        self.kill_under((), CLIENTS[1], CLIENTS[1])
        self.kill_under(HNS, CLIENTS[2], CLIENTS[2])
        self.kill_under(support.SERVICE_PATH, CLIENTS[4], CLIENTS[4])

    @support.long
    def test_every_client_on_every_adapter_and_path(self):
        for device, adapter in (("rxe0", ()), ("hns_0", HNS)):
            env = {"UCX_NET_DEVICES": f"{device}:1", "UCX_TLS": "rc_verbs,ud_verbs"}
            for options in (adapter, adapter + support.SERVICE_PATH):
                for command in CLIENTS:
                    with self.subTest(command=command, options=options):
                        self.kill_under(options, command, command)
                with self.subTest("ucx_perftest", options=options):
                    client = ("ucx_perftest", "-t", "tag_lat", "-n", FOR_EVER)
                    self.kill_under(options, client[:1], client, env)


if __name__ == "__main__":
    support.main()
