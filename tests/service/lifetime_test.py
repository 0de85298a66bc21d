"""When a fabric starts, who shares it, and what is left when it ends."""

import json
import os
import signal
from pathlib import Path

import support
from support.sandbox import SandboxTest, guardian_of, process_state, wait_for_end

CROWD = 50


class LifetimeTest(SandboxTest):
    def test_a_fabric_ends_with_its_last_run(self):
        first, _ = self.hold()
        second, _ = self.hold()
        status = self.query("status")
        self.assertEqual((status["runs"], status["lifetime"]), (2, "automatic"))
        first.wait().check()
        self.assertEqual(self.query("status")["pid"], status["pid"])
        self.assertEqual(second.wait().check().stderr, "")
        self.assertEqual(self.fabrics(), [])
        wait_for_end(status["pid"])

    def test_a_daemon_that_loses_its_fabric_is_told_of_up(self):
        daemon = "import os, signal; os.fork() and os._exit(0); os.setsid()"
        daemon += "; print(os.getpid(), flush=True); os.closerange(0, 3); signal.pause()"
        script = f'python3 -c "{daemon}"'
        result = self.start("run", "--", "sh", "-c", f'echo "$({script} 2>&1)"').wait()
        os.kill(int(result.stdout), signal.SIGKILL)
        self.assertRegex(result.check().stderr, rf"pid {int(result.stdout)}.*`verbfab up`")

    def test_fifty_runs_at_once_agree_on_one_fabric(self):
        script = f"""for i in $(seq {CROWD}); do
            "$V" run -- sh -c 'echo ready; exec cat' <&0 & done; wait"""
        env = {**self.env, "V": str(support.product())}
        with support.Process("bash", "-c", script, env=env) as crowd:
            crowd.wait_for(lambda: crowd.output().count("ready") == CROWD, "every run")
            self.assertEqual(self.query("status")["runs"], CROWD)
            self.assertEqual(crowd.wait().check().stderr, "")
        self.assertEqual(self.fabrics(), [])

    def test_fifty_private_fabrics_do_not_disturb_each_other(self):
        write = (support.program("hold_resources"), 1, 0, 64)
        crowd = [self.start("run", "--private", "--", *write) for _ in range(CROWD)]
        for holder in crowd:
            holder.wait_for_output("done")
        statuses = [self.query("status", "--fabric", name) for name in self.fabrics()]
        self.assertEqual(len({status["pid"] for status in statuses}), CROWD)
        self.assertEqual({(status["runs"], status["programs"]) for status in statuses}, {(1, 1)})
        for victim in crowd[::2]:
            victim.kill()
        for survivor in crowd[1::2]:
            survivor.stdin.write(b"\n")
            result = survivor.wait().check()
            self.assertEqual((result.stdout.count("status 0\n"), result.stderr), (2, ""))
        support.wait_until(lambda: not self.fabrics(), "every fabric to end")

    def test_a_run_that_meets_an_ending_fabric_starts_another(self):
        result = self.shell("""for lane in 1 2 3; do
            for i in $(seq 40); do "$V" run -- sh -c 'test -d "$VERBFAB_DIR" && echo ok'; done &
            done; wait""")
        self.assertEqual((result.stdout, result.stderr), ("ok\n" * 120, ""))
        self.assertEqual(self.fabrics(), [])

    def test_runs_in_a_row_may_differ_in_their_options(self):
        self.shell("""set -e
            for i in $(seq 10); do "$V" run true; "$V" run --share-memory true; done""").check()

    def test_up_lasts_until_down(self):
        pid = self.up("--fabric", "lab")["pid"]
        self.verbfab("run", "--fabric", "lab", "true").check()
        self.assertEqual(self.query("up", "--fabric", "lab")["pid"], pid)
        self.assertEqual(self.query("down", "--fabric", "lab")["was_running"], True)
        self.assertEqual(self.fabrics(), [])
        wait_for_end(pid)

    def test_up_keeps_a_running_fabric(self):
        holder, _ = self.hold()
        pid = self.query("status")["pid"]
        self.up()
        holder.wait().check()
        self.assertEqual(self.query("status")["pid"], pid)

    def test_down_under_a_run_is_reported_and_keeps_the_exit_status(self):
        holder, _ = self.hold()
        self.verbfab("down").check()
        self.assertIn("ended before the command", holder.wait().check().stderr)

    def test_the_service_keeps_nothing_of_its_caller(self):
        self.cleanup.callback(self.verbfab, "down")
        script = 'ulimit -Sn 100; "$V" run --private -- "$V" up --fabric default --json 9>&1 | cat'
        caller, status = self.shell(f"echo $$; {script}").check().stdout.split("\n", 1)
        pid = json.loads(status)["pid"]
        service = Path("/proc", str(pid))
        self.assertNotEqual(os.getsid(pid), int(caller))
        self.assertRegex((service / "limits").read_text(), r"Max open files +(\d+) +\1 ")
        seen = self.shell(f"cd {service}; readlink cwd fd/*; cat maps").check().stdout
        self.assertTrue(seen.startswith("/\n/dev/null\n"), seen)
        self.assertNotIn("pipe:", seen)
        self.assertNotIn("preload", seen)

    def test_options_that_contradict_a_running_fabric_are_refused(self):
        self.up()
        for words in (("up", "--share-memory"), ("run", "--share-memory", "--node=a", "true")):
            self.assert_fails(self.verbfab(*words), 2, "--share-memory contradicts", "--private")
        self.assertEqual(len(self.query("nodes")["nodes"]), 1)

    def test_an_option_left_out_contradicts_nothing(self):
        self.assertIs(self.up("--share-memory")["options"]["share_memory"], True)
        self.verbfab("run", "true").check()
        self.verbfab("run", "--share-memory", "true").check()

    def test_a_private_fabric_is_gone_when_run_returns(self):
        result = self.verbfab("run", "--private", support.product(), "status", "--json")
        status = json.loads(result.check().stdout)
        self.assertEqual(status["lifetime"], "private")
        self.assertFalse(Path("/proc", str(status["pid"])).exists())
        self.assertEqual(self.fabrics(), [])

    def test_a_private_fabric_cannot_be_kept_up(self):
        self.assert_fails(self.verbfab("run", "--private", support.product(), "up"), 2, "private")

    def test_a_killed_private_run_leaves_nothing(self):
        for kill, with_service in ((os.kill, False), (os.killpg, False), (os.killpg, True)):
            holder, program = self.hold("--private")
            service = self.query("status", "--fabric", *self.fabrics())["pid"]
            guardian = guardian_of(service)
            if with_service:
                os.kill(service, signal.SIGKILL)
            kill(holder.pid, signal.SIGKILL)
            for pid in (program, service, guardian):
                wait_for_end(pid)
            self.assertEqual(self.fabrics(), [])

    def test_a_private_run_clears_up_after_its_stopped_or_killed_service(self):
        for number in (signal.SIGSTOP, signal.SIGKILL):
            holder, _ = self.hold("--private", env={"VERBFAB_TIMEOUT": "2"})
            service = self.query("status", "--fabric", *self.fabrics())["pid"]
            os.kill(service, number)
            self.assertIn("verbfab: ", holder.wait().check().stderr)
            self.assertIsNone(process_state(service))
            self.assertEqual(self.fabrics(), [])

    def test_what_services_killed_with_their_guardians_left_is_swept(self):
        for pid in (self.up()["pid"], self.up("--fabric", "other")["pid"]):
            self.kill_with_guardian(pid)
        self.assertEqual(self.fabrics(), ["default", "other"])
        self.verbfab("run", "true").check()
        self.assertEqual(self.fabrics(), [])

    def test_a_terminated_service_removes_its_directory(self):
        pid = self.up()["pid"]
        os.kill(pid, signal.SIGTERM)
        wait_for_end(pid)
        self.assertEqual(self.fabrics(), [])

    def test_calls_to_a_stopped_service_time_out(self):
        pid = self.up()["pid"]
        with self.stopped(pid):
            for words in (("status",), ("nodes",), ("up",), ("run", "echo")):
                result = self.verbfab(*words, env={"VERBFAB_TIMEOUT": "0.1"})
                self.assert_fails(result, 1, f"kill -CONT {pid}")
        self.assertEqual(self.query("status")["pid"], pid)

    def test_run_shows_what_the_service_logged_meanwhile(self):
        log = Path(self.up()["directory"], "service.log")
        log.write_text("old\n")
        result = self.verbfab("run", "sh", "-c", f"echo new >>{log}").check()
        self.assertEqual((result.stdout, result.stderr), ("", "new\n"))


if __name__ == "__main__":
    support.main()
