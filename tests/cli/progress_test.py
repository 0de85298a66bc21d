"""Slow work shows its progress on a terminal, and nowhere else.

Each command is held up until its line has been seen, so nothing here depends on its speed.
"""

import os
import re
import select

import support
from support import captures as c
from support.process import Process
from support.sandbox import SandboxTest

ERASE = "\r\033[K"
TOPOLOGY = 'Switch 2 "s"\n[1] "h"[1]\n\nCa 1 "h"\n[1] "s"[1]\n'


class Terminal:
    def __init__(self, cleanup):
        self.master, slave = os.openpty()
        self.path = os.ttyname(slave)
        self.text = ""
        os.fchmod(slave, 0o666)
        cleanup.callback(os.close, self.master)
        cleanup.callback(os.close, slave)

    def shows(self, pattern):
        while select.select([self.master], [], [], 0)[0]:
            self.text += os.read(self.master, 4096).decode()
        return re.search(pattern, self.text)


class ProgressTest(SandboxTest):
    def on_terminal(self, *words, redirection="", kind="xterm"):
        terminal = Terminal(self.cleanup)
        script = f'exec "$@" 2>{terminal.path} {redirection}'
        env = {**self.env, "TERM": kind, "VERBFAB_TIMEOUT": "60", "LD_PRELOAD": None}
        process = Process("sh", "-c", script, "sh", support.product(), *words, env=env)
        return self.cleanup.enter_context(process), terminal

    def see(self, process, terminal, stage):
        line = re.escape(f"{ERASE}verbfab: {stage} (") + r"\d+ s\)"
        process.wait_for(lambda: terminal.shows(line), f"the line {stage!r}")

    def finish(self, process, terminal):
        result = process.wait().check()
        support.wait_until(lambda: terminal.shows(re.escape(ERASE) + r"\Z"), "the line to go")
        self.assertNotIn("\033", result.stdout)

    def fifo(self, name):
        os.mkfifo(self.runtime / name)
        (self.runtime / name).chmod(0o666)
        return self.runtime / name

    def test_a_wait_for_the_service_shows_only_on_a_terminal(self):
        stages = {
            ("status",): "waiting for the fabric's service",
            ("up",): "waiting for the fabric to come up",
            ("run", "true"): "waiting for the fabric to come up",
            ("report",): "making the report",
            ("topo", "draw"): "drawing the topology",
        }
        with self.stopped(self.up("--topology", "ring:3")["pid"]):
            plain = self.start("status", env={"TERM": "xterm", "VERBFAB_TIMEOUT": "60"})
            dumb, silent = self.on_terminal("status", kind="dumb")
            started = {words: self.on_terminal(*words) for words in stages}
            for words, stage in stages.items():
                self.see(*started[words], stage)
            process, terminal = started["status",]
            process.wait_for(lambda: terminal.shows(r"\(([2-9]|\d\d) s\)"), "the clock to move")
        for pair in started.values():
            self.finish(*pair)
        self.assertEqual(plain.wait().check().stderr, "")
        dumb.wait().check()
        self.assertFalse(silent.shows("."))

    def test_work_without_a_fabric_names_its_stage(self):
        route, check, gate = map(self.fifo, ("route", "check", "gate"))
        held = {
            route: (*self.on_terminal("route", route), "reading the topology"),
            check: (*self.on_terminal("topo", "check", check), "checking the topology"),
            gate: (*self.on_terminal("sweep", "cat", gate), "running with no call failing"),
        }
        for path, (process, terminal, stage) in held.items():
            self.see(process, terminal, stage)
            path.write_text(TOPOLOGY)
        self.finish(*held[route][:2])
        self.finish(*held[check][:2])

        process, terminal, _ = held[gate]
        process.wait().check()
        warning = re.escape(ERASE) + "verbfab: the command made no call"
        support.wait_until(lambda: terminal.shows(warning), "a warning on a clean line")

    def test_the_line_has_gone_before_the_result_is_printed(self):
        source = self.fifo("topology")
        process, terminal = self.on_terminal("topo", "check", source, redirection=">&2")
        self.see(process, terminal, "checking the topology")
        source.write_text(TOPOLOGY)
        process.wait().check()
        support.wait_until(lambda: terminal.shows("problem"), "the result")
        self.assertIn(ERASE + "1 switch,", terminal.text)

    def test_decode_counts_its_way_through_the_file(self):
        capture, output = self.runtime / "capture", self.fifo("output")
        packet = c.ethernet(c.ipv4(c.bth(c.SEND_ONLY, 7)))
        capture.write_bytes(c.pcap([packet] * 50_000, c.ETHERNET))
        capture.chmod(0o644)
        process, terminal = self.on_terminal("decode", capture, redirection=f">{output}")
        with open(output, "rb", buffering=0) as pipe:
            line = r"verbfab: decoding \(\d+%, \d+ s\)"
            process.wait_for(lambda: pipe.read(256) and terminal.shows(line), "a percentage")
            pipe.readall()
        self.finish(process, terminal)


if __name__ == "__main__":
    support.main()
