"""A program's devices through forks, closed descriptors, signals, kills and a failing service."""

import os
import re
import signal
from pathlib import Path

import support
from support.sandbox import SandboxTest


class DefaultMemory(SandboxTest):
    options = ()

    def setUp(self):
        super().setUp()
        self.service = self.up(*self.options)["pid"]

    def passes(self, scenario):
        result = self.verbfab("run", support.program("process_calls"), scenario, timeout=20)
        self.assertEqual(result.check().stderr, "")

    def ready(self, scenario):
        process = self.start("run", support.program("process_calls"), scenario)
        process.wait_for_output("ready")
        return process

    def use(self):
        resources = self.query("status")["nodes"][0]["devices"][0]["resources"]
        return {name: entry["used"] for name, entry in resources.items()}

    def test_children_forked_among_threads_use_old_and_new_contexts(self):
        self.passes("fork_among_threads")

    def test_starting_programs_leaves_the_parents_device_alone(self):
        self.passes("start_programs")

    def test_a_copy_of_a_descriptor_is_as_good_as_the_first(self):
        self.passes("duplicate")

    def test_waits_for_events_can_be_interrupted_restarted_cancelled_and_avoided(self):
        self.passes("end_waits")

    def test_closing_a_device_under_its_event_thread_is_no_fatal_event(self):
        self.passes("close_under_reader")

    def test_a_program_without_rdma_keeps_its_loader_error(self):
        self.passes("use_no_rdma")

    def test_closing_every_descriptor_releases_the_objects_and_allows_a_new_start(self):
        process = self.ready("close_everything")
        self.assertEqual(self.use()["pd"], 0)
        process.wait().check()

    def test_a_killed_service_is_a_fatal_event(self):
        process = self.ready("lose_service")
        os.kill(self.service, signal.SIGKILL)
        process.wait().check()

    def test_killed_programs_leave_nothing_in_the_service(self):
        def descriptors():
            return len(list(Path(f"/proc/{self.service}/fd").iterdir()))

        idle_use, idle_descriptors = self.use(), descriptors()
        holders = [self.ready("hold_objects") for _ in range(3)]
        self.assertEqual(self.use()["qp"], idle_use["qp"] + 3)
        for holder in holders:
            os.killpg(holder.pid, signal.SIGKILL)
        support.wait_until(lambda: self.use() == idle_use, "the objects' release", 10)
        support.wait_until(lambda: descriptors() <= idle_descriptors, "descriptors to close", 10)

    def test_commands_time_out_by_their_class_and_are_called_off(self):
        process = self.ready("time_out")
        before = self.use()
        with self.stopped(self.service):
            process.stdin.write(b"\n")
            process.wait_for(lambda: process.output().count("ready") == 2, "the time-outs")
        self.assertEqual(re.findall(r"waits (\d+)", process.output()), ["30", "40", "50"])
        self.assertEqual(self.use(), before)
        self.assertIn("no answer in 30 s", process.wait().check().stderr)


class SharedMemory(DefaultMemory):
    options = ("--share-memory",)


if __name__ == "__main__":
    support.main()
