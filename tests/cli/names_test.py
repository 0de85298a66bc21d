"""Names and descriptions stay text in every form of output, and never become paths."""

import json
import os
import re
from xml.etree import ElementTree

import support
from support.sandbox import SandboxTest

STEERING = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u200e\u200f\u2028-\u202e\u2066-\u2069\ufffd]")
ODD = "MARK\x1b[2J\x9b\u202e\x07%n%s\\]]></script>'é"
SWITCH, HOST = f"../S{ODD}", f"../../../H{ODD}"
TOPOLOGY = f"""Switch 3 "{SWITCH}" # "s{ODD}"
[1] "{HOST}"[1]
[2] "B"[1]

Ca 1 "{HOST}" # "h{ODD}"
[1] "{SWITCH}"[1]

Ca 1 "B"
[1] "{SWITCH}"[2]

Ca 1 "alone{ODD}"
"""


class Names(SandboxTest):
    def setUp(self):
        super().setUp()
        self.file = self.runtime / f"{ODD.replace('/', '')}\nforged"
        self.file.write_text(TOPOLOGY)

    def assert_plain(self, text):
        # A byte that is not UTF-8 has been read as U+FFFD.
        self.assertNotRegex(text, STEERING)
        self.assertNotRegex(text, "(?m)^forged")

    def shown(self, *words, **how):
        """All that a command prints, which must show the odd text and keep it harmless."""
        result = self.verbfab(*words, **how)
        with self.subTest(words):
            self.assertIn(result.returncode, (0, 1, 2, 3, 127), result)
            self.assertIn("MARK", result.stdout + result.stderr, result)
            self.assert_plain(result.stdout + result.stderr)
            if "--json" in words:
                json.loads(result.stdout)
        return result.stdout

    def test_a_running_fabric(self):
        self.up("--topology", self.file, "--capture", f"{self.file}.pcap")
        failing = ("--fault", "fail verb=alloc_pd errno=ENOMEM", "--check")
        self.shown("run", "--node", HOST, *failing, support.program("hold_resources"), 1)
        for words in (
            ("status",),
            ("nodes",),
            ("log",),
            ("counter", "set", f"{HOST}:1", "symbol_error", 1),
            ("top", "--count", 1, "--interval", "10ms"),
            ("gid", "list", "--node", HOST),
            ("topo", "dump"),
            ("topo", "draw"),
            ("report",),
            ("link", "down", HOST),
        ):
            if words[0] != "gid":
                self.shown(*words, env={"LC_ALL": "C.UTF-8"})
            self.shown(*words, "--json")
        self.assertNotIn("</script>", self.shown("report"))
        self.assertIn(r"%n%s\\]]>", self.shown("status", "--prometheus"))
        devices = [node["devices"][0] for node in self.query("nodes")["nodes"]]
        self.assertIn(HOST, [device["node"] for device in devices])
        self.assertEqual([path for path in self.home.rglob("*") if "MARK" in path.name], [])
        self.assertEqual(len(os.listdir(self.runtime)), 3)

    def test_a_dump_can_be_read_again(self):
        self.up("--topology", self.file)
        saved = self.runtime / "saved"
        saved.write_text(self.shown("topo", "dump"))
        self.assertEqual(self.query("topo", "check", saved)["links"], 2)

    def test_a_dump_gives_no_node_the_name_of_another(self):
        self.file.write_text(
            'caguid=0x10\nCa 1 "H-0000000000000020"\n[1] "a\x01"[1]\n\n'
            'caguid=0x20\nCa 1 "a\x01"\n[1] "H-0000000000000020"[1]\n'
        )
        self.up("--topology", self.file)
        self.file.write_text(self.verbfab("topo", "dump").check().stdout)
        self.assertEqual(self.query("topo", "check", self.file)["links"], 1)

    def test_files_without_a_fabric(self):
        for words in (("topo", "check"), ("topo", "draw"), ("route", "--without", f"{HOST}:1")):
            self.shown(*words, self.file)
            self.shown(*words, self.file, "--json")
        self.shown("topo", "draw", self.file, "--format", "dot")
        ElementTree.fromstring(self.shown("topo", "draw", self.file))
        self.verbfab("route", self.file, "--dump", self.runtime / "dump").check()
        for dumped in (self.runtime / "dump").iterdir():
            self.assert_plain(dumped.read_text())

    def test_messages_that_quote_a_mistake(self):
        self.up()
        for odd in (f"../{ODD}\nforged", f"{ODD}\udcff\udc9b", ODD + "é" * 600):
            for words in (
                (odd,),
                ("status", f"--{odd}"),
                ("run", odd),
                ("run", "--fabric", odd, "true"),
                ("run", "--path", odd, "true"),
                ("run", "--topology", odd, "true"),
                ("run", "--faults", odd, "true"),
                ("fault", "add", odd),
                ("fault", "add", "drop", f"from={odd}"),
                ("link", "down", odd),
                ("gid", "add", odd),
                ("counter", "set", "default:1", odd, 1),
                ("decode", odd),
                ("topo", "check", odd),
            ):
                result = self.verbfab(*words)
                with self.subTest(words):
                    self.assertIn(result.returncode, (1, 2, 126, 127), result)
                    self.assertRegex(result.stderr, r"\Averbfab: .*\n\Z")
                    self.assert_plain(result.stdout + result.stderr)

    def test_a_name_that_is_a_path_is_refused(self):
        for option in ("--fabric", "--node", "--device-name"):
            for name in ("../a", "a/b", "a\n", ODD):
                self.assert_fails(self.verbfab("run", option, name, "true"), 2, "letters")
        self.assertEqual(len(os.listdir(self.runtime)), 2)

    def test_a_runtime_directory_of_any_bytes(self):
        self.env["VERBFAB_RUNTIME_DIR"] = folder = f"{self.file}\udcff"
        support.run("mkdir", folder).check()
        self.up()
        for command in ("status", "doctor"):
            self.shown(command)
            self.shown(command, "--json")

    def test_sweep_gives_a_command_line_that_a_shell_reads_back(self):
        word = f"{ODD}\nforged\udcff"
        script = '"$0" 1 || kill -SEGV $$'
        command = ("sh", "-c", script, support.program("hold_resources"), word)
        line = json.loads(self.shown("sweep", "--json", "--", *command))["runs"][0]["command"]
        last = self.shell(f'set -- {line}; printf %s "${{@: -1}}" | od -An -v -tx1').check()
        self.assertEqual(bytes.fromhex(last.stdout), os.fsencode(word))


if __name__ == "__main__":
    support.main()
