"""A program under `run` meets its caller as it would without it."""

import os
import signal
import sys

import support
from support.sandbox import SandboxTest, process_state, wait_for_end

# Counts interrupts until SIGUSR1 comes. Both stay blocked, so that none is missed.
COUNTER = """
import signal
wanted = {signal.SIGINT, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while signal.sigwaitinfo(wanted).si_signo == signal.SIGINT:
    print("interrupt", flush=True)
"""

# Holds `run` back until the program has had the terminal's signal, or two would merge into one.
TERMINAL = """
import os, pty, signal, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], sys.argv[1:])
seen = b""
def expect(text):
    global seen
    while text not in seen:
        seen += os.read(terminal, 1000)
expect(b"ready")
os.kill(pid, signal.SIGSTOP)
os.waitpid(pid, os.WUNTRACED)
os.write(terminal, b"\\x03")
expect(b"interrupt")
os.kill(pid, signal.SIGCONT)
os.kill(pid, signal.SIGUSR1)
status = os.waitpid(pid, 0)[1]
try:
    expect(b"the end")
except OSError:
    print(seen.count(b"interrupt"), status)
"""

# A shell with job control, in small: the job has its own group, in this session.
JOB = """
import os, signal, subprocess, sys
job = subprocess.Popen(sys.argv[1:], stdin=-1, stdout=-1, preexec_fn=os.setpgrp)
job.stdout.readline()
job.send_signal(signal.SIGTSTP)
print(signal.Signals(os.WSTOPSIG(os.waitpid(job.pid, os.WUNTRACED)[1])).name)
job.send_signal(signal.SIGCONT)
print(job.communicate(b"continued")[0].decode(), job.returncode)
"""


class RunTest(SandboxTest):
    def test_streams_and_the_exit_status_pass_through(self):
        result = self.verbfab("run", "--", "sh", "-c", "cat; echo e >&2; exit 42", stdin="in")
        self.assertEqual((result.stdout, result.stderr, result.returncode), ("in", "e\n", 42))

    def test_options_after_the_command_are_its_own(self):
        result = self.verbfab("run", "printf", "[%s]", "--private", "", "--").check()
        self.assertEqual(result.stdout, "[--private][][--]")

    def test_death_by_a_signal_passes_through(self):
        for number in (signal.SIGSEGV, signal.SIGKILL, signal.SIGPIPE):
            result = self.verbfab("run", "sh", "-c", f"ulimit -c 0; kill -{number.value} $$")
            self.assertEqual(result.returncode, -number)
            self.assertEqual(self.fabrics(), [])

    def test_signals_reach_the_program(self):
        for name in ("HUP", "INT", "TERM", "USR1", "WINCH"):
            script = f"trap 'exit 7' {name}; echo ready; while :; do sleep 0.01; done"
            process = self.start("run", "env", "--default-signal", "sh", "-c", script)
            process.wait_for_output("ready")
            process.send_signal(signal.Signals[f"SIG{name}"])
            self.assertEqual(process.wait().returncode, 7)

    def test_a_terminals_interrupt_arrives_once(self):
        command = (support.product(), "run", sys.executable, "-c", COUNTER)
        result = support.run(sys.executable, "-c", TERMINAL, *command, env=self.env)
        self.assertEqual(result.check().stdout, "1 0\n")

    def test_a_job_stops_and_continues(self):
        command = (support.product(), "run", "sh", "-c", "echo ready; exec cat")
        result = support.run(sys.executable, "-c", JOB, *command, env=self.env)
        self.assertEqual(result.check().stdout, "SIGTSTP\ncontinued 0\n")

    def test_the_program_alone_can_be_stopped_and_continued(self):
        holder, program = self.hold()
        with self.stopped(program):
            self.assertNotEqual(process_state(holder.pid), "T")
        holder.wait().check()

    def test_the_program_dies_with_a_killed_run(self):
        holder, program = self.hold()
        service = self.query("status")["pid"]
        holder.send_signal(signal.SIGKILL)
        wait_for_end(program)
        wait_for_end(service)

    def test_ignored_and_blocked_signals_are_inherited(self):
        setup = "env --ignore-signal=INT,CHLD,PIPE --block-signal=USR2"
        show = "grep -E 'Sig(Ign|Blk)' /proc/self/status"
        expected = self.shell(f"{setup} {show}").check().stdout
        for place in ("", "--private"):
            self.assertEqual(
                self.shell(f'{setup} "$V" run {place} {show}').check().stdout, expected
            )

    def test_the_program_has_its_callers_descriptors_and_limits(self):
        for redirection in ("", "7</dev/null", "<&- 2>&-"):
            script = f"""ulimit -Sn 99; "$@" sh -c 'ulimit -n; ls /proc/self/fd' {redirection}"""
            inside = self.shell(script, support.product(), "run").check()
            self.assertEqual(inside.stdout, self.shell(script).check().stdout)

    def test_a_pipe_closes_when_the_program_closes_it(self):
        holder = self.start(
            "run", "sh", "-c", '"$0" run sh -c "exec >&-; read line" | { cat; echo closed; }',
            support.product(),
        )  # fmt: skip
        holder.wait_for_output("closed")
        holder.wait()

    def test_a_missing_command_exits_127(self):
        for name in ("no-such-command", "/no/such/command"):
            self.assert_fails(self.verbfab("run", name), 127, name, "not found")

    def test_a_command_that_cannot_run_exits_126(self):
        script = support.scratch_dir() / "script"
        script.write_text("#!/no/such/interpreter\n")
        self.assert_fails(self.verbfab("run", script), 126, "Permission denied")
        script.chmod(0o755)
        self.assert_fails(self.verbfab("run", script), 126, "interpreter")

    def test_the_users_preload_and_asan_options_are_kept_once(self):
        env = {"LD_PRELOAD": "libm.so.6 libdl.so.2", "ASAN_OPTIONS": "detect_leaks=0"}
        show = ("printenv", "LD_PRELOAD", "ASAN_OPTIONS")
        outer = self.verbfab("run", *show, env=env).check().stdout
        self.assertRegex(outer, r"^libm.so.6:libdl.so.2:[^:]*preload.so\n.*:detect_leaks=0\n$")
        nested = self.verbfab("run", support.product(), "run", *show, env=env)
        self.assertEqual(nested.check().stdout, outer)

    def test_a_nested_run_stays_on_its_fabric_and_node(self):
        script = """show() { "$@" sh -c 'echo "$VERBFAB_DIR" $VERBFAB_NODE_INDEX'; }
            show; show "$V" run; show "$V" run --node c; show "$V" run --fabric other"""
        result = self.shell('"$V" run --private --node b bash -c "$1"', script).check()
        outer, nested, moved, other = (line.split() for line in result.stdout.splitlines())
        self.assertEqual((outer[1], nested, moved), ("1", outer, [outer[0], "2"]))
        self.assertEqual((os.path.basename(other[0]), other[1]), ("other", "0"))


if __name__ == "__main__":
    support.main()
