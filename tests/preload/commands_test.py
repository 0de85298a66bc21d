"""Commands in bursts, which take the letterboxes where the service has a processor of its own."""

import os
import unittest

import support

CASES = (
    "each_thread_gets_its_own_answers",
    "halted_callers_hold_up_nobody",
    "a_bad_pointer_gives_efault",
)


class Bursts(unittest.TestCase):
    def test_on_the_processor_of_the_service_and_on_another(self):
        processors = sorted(os.sched_getaffinity(0))
        with support.Fabric() as fabric:
            os.sched_setaffinity(fabric.query("status")["pid"], processors[:1])
            for processor in processors[:2]:
                with self.subTest(processor=processor):
                    program = support.program("command_bursts")
                    result = fabric.run("taskset", "-c", processor, program, *CASES).check()
                    self.assertEqual(result.stdout, "".join(f"ok {case}\n" for case in CASES))


if __name__ == "__main__":
    support.main()
