"""Programs that are built or started in unusual ways."""

import os
import unittest

import support
from support.sandbox import SandboxTest, compile_program

PLAIN = "int main(void) { return 5; }"
REGISTERS = """
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    struct ibv_context *context = ibv_open_device(list[0]);
    struct ibv_pd *pd = ibv_alloc_pd(context);
    char *buffer = calloc(1, 64);
    struct ibv_mr *mr = ibv_reg_mr(pd, buffer, 64, IBV_ACCESS_LOCAL_WRITE);
    printf("%s %zu\\n", ibv_get_device_name(list[0]), mr->length);
    fflush(stdout);
    if (argc > 1)
        buffer[64] = 1;
    int status = ibv_dereg_mr(mr) || ibv_dealloc_pd(pd) || ibv_close_device(context);
    ibv_free_device_list(list);
    free(buffer);
    return status;
}
"""


class ToolsTest(SandboxTest):
    def test_address_sanitizer_works_and_still_finds_faults(self):
        program = compile_program(REGISTERS, "-fsanitize=address", "-libverbs")
        result = self.verbfab("run", program).check()
        self.assertEqual((result.stdout, result.stderr), ("rxe0 64\n", ""))
        result = self.verbfab("run", program, "overflow", env={"ASAN_OPTIONS": "exitcode=9"})
        self.assertEqual(result.returncode, 9, result)
        self.assertIn("heap-buffer-overflow", result.stderr)

    def test_valgrind_finds_nothing_of_ours(self):
        support.require("valgrind")
        program = compile_program(REGISTERS, "-libverbs")
        result = self.verbfab("run", "valgrind", "-q", "--error-exitcode=9", program).check()
        self.assertEqual((result.stdout, result.stderr), ("rxe0 64\n", ""))

    @support.long
    def test_valgrind_sees_the_use_of_a_destroyed_object_under_check(self):
        support.require("valgrind")
        program = support.program("deregistered_twice", "tests/bugs")
        result = self.verbfab("run", "--check", "valgrind", "-q", program, "bug")
        self.assertIn("Invalid read", result.stderr)

    def test_gdb_stops_at_a_breakpoint_and_goes_on(self):
        support.require("gdb")
        program = compile_program(REGISTERS, "-libverbs")
        steps = ("-ex", "break ibv_alloc_pd", "-ex", "run", "-ex", "continue")
        result = self.verbfab("run", "gdb", "-nx", "-batch", *steps, program, env={"SHELL": None})
        # gdb 13 also names which of the breakpoint's locations it was, as in "1.2".
        self.assertRegex(
            result.check().stdout, r"(?s)Breakpoint 1[.\d]*, .*rxe0 64\n.*exited normally"
        )


class WarningsTest(SandboxTest):
    def assert_warns(self, program, cause):
        self.assert_fails(self.verbfab("run", program), 5, cause, "will not see verbfab's devices")

    def test_an_ordinary_program_gets_no_warning(self):
        result = self.verbfab("run", compile_program(PLAIN))
        self.assertEqual((result.returncode, result.stderr), (5, ""))

    def test_a_static_program_is_named_and_still_runs(self):
        for flag in ("-static", "-static-pie"):
            self.assert_warns(compile_program(PLAIN, flag), "statically linked")

    def test_a_static_child_is_named_once(self):
        program = compile_program(PLAIN, "-static")
        for parent in ["env"], [support.product(), "run"]:
            result = self.verbfab("run", *parent, program)
            self.assertEqual(result.stderr.count(f"{program} is statically linked"), 1, result)

    def test_a_static_tool_of_the_system_is_named_only_if_asked_about_rdma(self):
        tool = "/sbin/ldconfig"
        if not os.path.exists(tool) or "static" not in self.verbfab("run", tool, "-V").stderr:
            self.skipTest(f"{tool} is not a static program")
        self.assertEqual(self.verbfab("run", "env", tool, "-V").check().stderr, "")
        result = self.verbfab("run", "env", tool, "-V", "/sys/class/infiniband")
        self.assertIn("statically linked", result.stderr)

    def test_a_static_interpreter_is_found_through_path(self):
        program = compile_program(PLAIN, "-static")
        script = program.with_name("script")
        script.write_text(f"#! {program} -x\n")
        script.chmod(0o755)
        self.env["PATH"] = f"/nowhere:{program.parent}"
        self.assert_warns("script", f"{program} is statically linked")

    def test_setuid_and_setgid_programs_are_named(self):
        program = compile_program(PLAIN)
        for mode, cause in ((0o4755, "setuid"), (0o2755, "setgid")):
            program.chmod(mode)
            self.assert_warns(program, cause)

    @unittest.skipUnless(os.geteuid() == 0, "only root can give a file capabilities")
    def test_file_capabilities_are_named(self):
        program = compile_program(PLAIN)
        empty_set_of_revision_2 = (0x02000000).to_bytes(4, "little") + bytes(16)
        try:
            os.setxattr(program, "security.capability", empty_set_of_revision_2)
        except OSError as error:
            self.skipTest(f"cannot give a file capabilities: {error}")
        self.assert_warns(program, "file capabilities")

    def test_another_architecture_is_named(self):
        program = compile_program(PLAIN)
        image = bytearray(program.read_bytes())
        image[18:20] = b"\xfe\x7f"  # e_machine
        program.write_bytes(image)
        self.assert_fails(self.verbfab("run", program), 126, "another architecture")


if __name__ == "__main__":
    support.main()
