"""The library is a light guest among a program's descriptors, also once the program is confined."""

import unittest

import support
from support.sandbox import compile_program
from support.workspace import IS_ROOT

# As a sanitizer or a memory hook does, it takes the providers' mmap and passes the library by.
OWN_MMAP = """
#include <infiniband/verbs.h>
#include <sys/syscall.h>
#include <unistd.h>

void *mmap(void *at, size_t bytes, int protection, int flags, int fd, off_t offset)
{
    return (void *)syscall(SYS_mmap, at, bytes, protection, flags, fd, offset);
}

int main(void)
{
    struct ibv_context *context = ibv_open_device(*ibv_get_device_list(NULL));
    struct ibv_cq *cq = context ? ibv_create_cq(context, 4, NULL, NULL, 0) : NULL;
    struct ibv_wc wc;

    return !cq || ibv_poll_cq(cq, 1, &wc);
}
"""


def run_case(case, *options, privileged=False):
    """In an empty folder, which the program may make its root."""
    command = ("sh", "-c", 'cd "$0" && exec "$@"', support.scratch_dir())
    return support.run_private(
        *command,
        support.program("descriptor_calls"),
        case,
        options=options,
        privileged=privileged,
        timeout=30,
    ).check()


class DefaultMemory(unittest.TestCase):
    options: tuple[str, ...] = ()

    def passes(self, case, privileged=False):
        result = run_case(case, *self.options, privileged=privileged)
        self.assertEqual((result.stdout, result.stderr), (f"ok {case}\n", ""))

    @unittest.skipUnless(IS_ROOT, "chroot and setuid need root")
    def test_devices_work_from_any_thread_and_child_of_a_confined_program(self):
        for case in ("after_chroot", "after_setuid", "after_both"):
            with self.subTest(case):
                self.passes(case, privileged=True)

    def test_at_most_16_are_hidden_for_many_devices_and_threads(self):
        self.passes("few_are_hidden")

    def test_dup2_takes_any_number_while_other_threads_work(self):
        self.passes("dup2_onto_hidden")

    def test_files_that_took_hidden_numbers_unseen_are_left_alone(self):
        self.passes("hidden_closed_unseen")

    def test_raw_calls_on_each_kind_of_descriptor_harm_nothing(self):
        self.passes("raw_calls_harm_nothing")

    def test_a_number_that_was_closed_unseen_is_the_file_that_reuses_it(self):
        self.passes("a_reused_number_is_the_new_file")


class SharedMemory(DefaultMemory):
    options = ("--share-memory",)


class Hns(DefaultMemory):
    options = ("--adapter", "hns")


class AsLinux(unittest.TestCase):
    def passes(self, case):
        self.assertEqual(run_case(case).stdout, f"ok {case}\n")

    def test_threads_parked_in_signal_handlers_hold_up_no_command(self):
        self.passes("parked_threads_hold_up_nobody")

    def test_devices_refuse_other_calls_with_the_kernels_errors(self):
        self.passes("devices_answer_as_linux")

    def test_each_segment_and_each_flush_of_a_stream_is_a_command(self):
        self.passes("each_segment_is_a_command")

    def test_mmap_gives_an_offered_ring_once_and_nothing_else(self):
        self.passes("only_an_offered_ring_is_mapped")

    def test_providers_map_their_device_past_a_hook_on_mmap(self):
        program = compile_program(OWN_MMAP, "-rdynamic", "-libverbs")
        for adapter in ("rxe", "hns"):
            with self.subTest(adapter):
                support.run_private(program, options=("--adapter", adapter)).check()

    def test_a_forked_childs_write_is_refused_and_explained(self):
        said = run_case("a_child_may_not_write", "--check").stderr
        for call in ("a post or a verbs command", "an rdma_cm call"):
            self.assertRegex(said, f"{call} failed with EACCES: .* open the device again")


if __name__ == "__main__":
    support.main()
