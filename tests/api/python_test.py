"""The Python package, and through it libverbfab."""

import json
import signal
import textwrap

import support
from support.sandbox import SandboxTest, wait_for_end

PRELUDE = "import json, os, signal, time, verbfab\n"


class Package(SandboxTest):
    def python(self, script, *before):
        search = {"PYTHONPATH": str(support.product().parents[1] / "lib/python3/dist-packages")}
        text = PRELUDE + textwrap.dedent(script)
        return support.run(*before, "/usr/bin/python3", "-c", text, env={**self.env, **search})

    def test_a_program_has_its_status_and_output(self):
        result = self.python("""
            with verbfab.Fabric() as fabric:
                ended = fabric.run("a", "sh", "-c", "echo $0; echo oh >&2; exit 3", "two words")
                killed = fabric.spawn("b", "sleep", 100)
                killed.kill()
                print(json.dumps([ended.returncode, killed.wait(), ended.stdout, ended.stderr]))
            """)
        self.assertEqual(json.loads(result.check().stdout), [3, 137, "two words\n", "oh\n"])
        self.assertEqual(self.fabrics(), [])

    def test_a_program_s_output_and_errors_may_change_places(self):
        result = self.python("""
            with verbfab.Fabric() as fabric:
                words = verbfab.native.words(["sh", "-c", "echo out; echo error >&2"])
                fabric._wait("finish", fabric._call("spawn_to", None, words, 2, 1), 30)
            """).check()
        self.assertEqual((result.stdout, result.stderr), ("error\n", "out\n"))

    def test_mistakes_name_their_causes(self):
        for call, cause in {
            'verbfab.Fabric("--topologie")': "--topologie",
            'fabric.add_fault("dorp")': "dorp",
            'fabric.counter("default", "bytes")': 'no counter "bytes"',
            'fabric.wait_finding("stale")': "stale",
            'fabric.spawn("a b", "true")': "a node's name",
            "fabric.del_fault(9)": "9",
            'fabric.wait_listener("default:1", timeout=0.01)': "Timeout: timed out: nothing",
            'fabric.run("a", "sleep", 100, timeout=0.01)': "Timeout: sleep did not end",
            'fabric.stop(); fabric.address("a")': "has been stopped",
        }.items():
            with self.subTest(call):
                result = self.python(f"with verbfab.Fabric() as fabric: {call}")
                self.assertRegex(result.stderr, rf"verbfab\.native\.(Error: .*)?{cause}")

    def test_a_strict_fabric_fails_for_a_finding_of_any_program(self):
        support.require("ibv_rc_pingpong")
        result = self.python("""
            with verbfab.Fabric("--check=strict", "--limit", "max_cqe=8") as fabric:
                fabric.run("a", "ibv_rc_pingpong", "-g", 1)
                finding = fabric.findings()[0]
                fabric.wait_finding(finding.id)
                print(finding.node, finding.text)
            """)
        self.assertRegex(result.stdout, "^a .*ibv_create_cq")
        self.assertRegex(result.stderr, "Error: .*--check=strict fails the run")

    def test_a_stopped_server_is_a_finding_while_the_hang_lasts(self):
        support.require("rping")
        self.python("""
            with verbfab.Fabric("--check") as fabric:
                server = fabric.spawn("a", "rping", "-s")
                fabric.wait_listener("a:7174")
                server.kill(signal.SIGSTOP)
                client = fabric.spawn("b", "rping", "-c", "-C", 1, "-a", fabric.address("a"))
                fabric.wait_finding("unaccepted-request")
                first = fabric.findings()[0]
                assert first.kind == "wait" and first.pid in (server.pid, client.pid), first
                server.kill(signal.SIGCONT)
                assert client.wait() == 0
                assert "unaccepted-request" not in [it.id for it in fabric.findings()]
            """).check()

    def test_peers_that_are_killed_at_work_fail_no_strict_fabric(self):
        support.require("rping")
        self.python("""
            with verbfab.Fabric("--check=strict") as fabric:
                fabric.spawn("a", "rping", "-s")
                fabric.wait_listener("a:7174")
                fabric.spawn("b", "rping", "-c", "-a", fabric.address("a"))
                while fabric.counter("a", "port_rcv_packets") < 50:
                    time.sleep(0.01)
                assert fabric.run("a", "no-such-program").returncode == 127
            """).check()

    def test_a_server_that_is_left_fails_no_strict_fabric(self):
        support.require("ibv_rc_pingpong")
        self.python(
            """
            with verbfab.Fabric("--check=strict") as fabric:
                fabric.spawn("a", "ibv_rc_pingpong", "-g", 1, "-p", PORT)
                fabric.wait_listener("a:PORT")
            """.replace("PORT", str(support.free_port()))
        ).check()

    def test_counters_of_hosts_and_switches(self):
        support.require("rping")
        self.python("""
            with verbfab.Fabric("--topology", "fat-tree:4,2") as fabric:
                nodes = fabric.query("nodes")["nodes"]
                a, *_, b = (node["name"] for node in nodes if node["kind"] != "switch")
                switches = [node["name"] for node in nodes if node["kind"] == "switch"]
                fabric.spawn(a, "rping", "-s", "-S", 40000, "-C", 10)
                fabric.wait_listener(a + ":7174")
                fabric.run(b, "rping", "-c", "-S", 40000, "-C", 10, "-a", fabric.address(a))
                assert 100000 < fabric.counter(a, "port_rcv_data") < 120000
                assert sum(fabric.counter(name, "port_rcv_data") for name in switches) > 600000
            """).check()

    def test_a_test_on_a_fabric_joins_it(self):
        result = self.python(
            """
            with verbfab.Fabric(private=False) as fabric:
                assert os.environ["VERBFAB_DIR"].endswith(fabric.name)
                fabric.add_fault("fail verb=open_device errno=EIO")
            print(os.system("ibv_devinfo"))
            """,
            *(support.product(), "run", "--private", "--"),
        )
        self.assertNotEqual(result.check().stdout.split()[-1], "0")

    def test_everything_ends_with_a_killed_test(self):
        result = self.python("""
            fabric = verbfab.Fabric()
            program = fabric.spawn("a", "sh", "-c", "sleep 100 & echo $! $$; wait")
            while not program.stdout:
                time.sleep(0.01)
            print(program.stdout, fabric.query("status")["pid"], flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
            """)
        self.assertEqual((result.returncode, len(result.stdout.split())), (-signal.SIGKILL, 3))
        for pid in result.stdout.split():
            wait_for_end(int(pid))


if __name__ == "__main__":
    support.main()
