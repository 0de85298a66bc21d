#include "tracer.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/rseq.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define TEST_INSTRUCTIONS 2 /* with which a sequence tests its fence */
#define PAGE_IS_PRESENT (UINT64_C(1) << 63)

static int open_in_proc(pid_t pid, const char *name)
{
	char path[64];

	(void)snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);

	const int fd = open(path, O_RDONLY | O_CLOEXEC);

	EXPECT(fd >= 0, "%s: %m", path);
	return fd;
}

pid_t tracer_find_poster(pid_t pid)
{
	DIR *threads = fdopendir(open_in_proc(pid, "task"));
	pid_t poster = pid;

	NEED(threads);
	for (const struct dirent *entry; (entry = readdir(threads));) {
		const pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);

		if (thread && thread != pid)
			poster = thread;
	}
	closedir(threads);
	return poster;
}

/* The library hides the fabric's memory among the victim's descriptors. */
static int open_memory(pid_t pid)
{
	DIR *listing = fdopendir(open_in_proc(pid, "fd"));
	int fd = -1;

	NEED(listing);
	for (const struct dirent *entry; fd < 0 && (entry = readdir(listing));) {
		char target[32] = "";

		if (readlinkat(dirfd(listing), entry->d_name, target, sizeof(target) - 1) > 0 &&
		    !strcmp(target, "/memfd:verbfab (deleted)"))
			fd = openat(dirfd(listing), entry->d_name, O_RDONLY | O_CLOEXEC);
	}
	closedir(listing);
	return fd;
}

/* Returns the inode of the fabric's memory. */
static ino_t map_memory(struct tracer *tracer, const struct actor *victim)
{
	const int fd = open_memory(victim->pid);
	struct stat file;

	NEED(!fstat(fd, &file));
	tracer->memory_bytes = (size_t)file.st_size;
	tracer->memory = mmap(NULL, tracer->memory_bytes, PROT_READ, MAP_SHARED, fd, 0);
	NEED(tracer->memory != MAP_FAILED);
	close(fd);
	return file.st_ino;
}

static void watch_mapping(struct tracer *tracer, int pagemap, uint64_t start, uint64_t bytes,
			  uint64_t offset)
{
	const size_t count = bytes / tracer->page_bytes;
	uint64_t *entries = calloc(count, sizeof(*entries));

	NEED(entries && pread(pagemap, entries, count * sizeof(*entries),
			      (off_t)(start / tracer->page_bytes * sizeof(*entries))) > 0);
	for (size_t i = 0; i < count; i++) {
		if (!(entries[i] & PAGE_IS_PRESENT))
			continue;
		NEED(tracer->page_count < TRACER_MAX_PAGES);
		tracer->offsets[tracer->page_count++] = offset + i * tracer->page_bytes;
	}
	free(entries);
}

static void watch_touched_pages(struct tracer *tracer, pid_t pid, ino_t inode)
{
	FILE *maps = fdopen(open_in_proc(pid, "maps"), "r");
	const int pagemap = open_in_proc(pid, "pagemap");
	char line[512], rights[8];
	unsigned long start, end, offset, its_inode;

	NEED(maps);
	while (fgets(line, sizeof(line), maps))
		/* NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers. */
		if (sscanf(line, "%lx-%lx %7s %lx %*s %lu", &start, &end, rights, &offset,
			   &its_inode) == 5 &&
		    its_inode == inode && !strcmp(rights, "rw-s"))
			watch_mapping(tracer, pagemap, start, end - start, offset);
	(void)fclose(maps);
	close(pagemap);
	NEED(tracer->page_count);
	NEED(tracer->copies = calloc(tracer->page_count, tracer->page_bytes));
}

static bool memory_has_changed(const struct tracer *tracer)
{
	bool changed = false;

	for (uint32_t i = 0; i < tracer->page_count; i++) {
		const uint8_t *page = tracer->memory + tracer->offsets[i];
		uint8_t *copy = tracer->copies + i * tracer->page_bytes;

		if (memcmp(copy, page, tracer->page_bytes) != 0) {
			memcpy(copy, page, tracer->page_bytes);
			changed = true;
		}
	}
	return changed;
}

static void await_halt(const struct tracer *tracer)
{
	int status;

	NEED(waitpid(tracer->thread, &status, __WALL) == tracer->thread);
	EXPECT(WIFSTOPPED(status) && WSTOPSIG(status) == SIGTRAP,
	       "a traced victim has the wait status %#x", status);
}

static uint64_t find_sequence_field(pid_t thread)
{
	struct __ptrace_rseq_configuration configuration;

	if (ptrace(PTRACE_GET_RSEQ_CONFIGURATION, thread, sizeof(configuration), &configuration) <
		    0 ||
	    !configuration.rseq_abi_pointer) {
		(void)fprintf(stderr, "no restartable sequences can be seen here\n");
		exit(TRACER_REFUSED);
	}
	return configuration.rseq_abi_pointer + offsetof(struct rseq, rseq_cs);
}

/* Each step would restart a sequence, so the kernel is not told of one until the thread runs on.
 * True if one has just begun. */
static bool hide_sequence(struct tracer *tracer)
{
	const long sequence = ptrace(PTRACE_PEEKDATA, tracer->thread, tracer->sequence_field, NULL);

	if (sequence) {
		tracer->sequence = sequence;
		NEED(!ptrace(PTRACE_POKEDATA, tracer->thread, tracer->sequence_field, 0L));
	}
	return sequence;
}

void tracer_attach(struct tracer *tracer, const struct actor *victim, pid_t thread)
{
	*tracer = (struct tracer){ .thread = thread, .page_bytes = (size_t)getpagesize() };
	if (ptrace(PTRACE_SEIZE, tracer->thread, NULL, NULL)) {
		perror("ptrace is refused");
		exit(TRACER_REFUSED);
	}
	NEED(!ptrace(PTRACE_INTERRUPT, tracer->thread, NULL, NULL));
	await_halt(tracer);
	tracer->sequence_field = find_sequence_field(tracer->thread);
	hide_sequence(tracer);
	watch_touched_pages(tracer, victim->pid, map_memory(tracer, victim));
	memory_has_changed(tracer);
}

static void step(const struct tracer *tracer)
{
	NEED(!ptrace(PTRACE_SINGLESTEP, tracer->thread, NULL, NULL));
	await_halt(tracer);
}

bool tracer_step(struct tracer *tracer)
{
	siginfo_t trap;

	step(tracer);
	if (hide_sequence(tracer)) {
		for (int i = 0; i < TEST_INSTRUCTIONS; i++)
			step(tracer);
		return true;
	}
	NEED(!ptrace(PTRACE_GETSIGINFO, tracer->thread, NULL, &trap));
	/* The kernel reports a step over a system call with another code. */
	return memory_has_changed(tracer) || trap.si_code != TRAP_TRACE;
}

void tracer_detach(const struct tracer *tracer)
{
	NEED(!ptrace(PTRACE_POKEDATA, tracer->thread, tracer->sequence_field, tracer->sequence));
	NEED(!ptrace(PTRACE_DETACH, tracer->thread, NULL, NULL));
}

void tracer_free(const struct tracer *tracer)
{
	munmap(tracer->memory, tracer->memory_bytes);
	free(tracer->copies);
}
