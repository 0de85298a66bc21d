#include "cli/progress.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/sys.h"

#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#define FIRST_DELAY_NS NS_PER_S
#define INTERVAL_NS (250 * NS_PER_MS)
#define ERASE "\r\033[K"
#define USUAL_COLUMNS 80

static struct {
	pthread_mutex_t mutex; /* covers all but the counts and `thread` */
	pthread_cond_t ended;
	pthread_t thread;
	bool is_running, is_drawn;
	uint64_t start_ns, due_ns;
	char stage[128];
	_Atomic uint64_t done, total;
	uint64_t done_before; /* at the last look */
} progress = { .mutex = PTHREAD_MUTEX_INITIALIZER };

static bool is_wanted(void)
{
	const char *kind = getenv("TERM");

	return isatty(STDERR_FILENO) && !(kind && strcmp(kind, "dumb") == 0);
}

static bool is_in_background(void)
{
	const pid_t foreground = tcgetpgrp(STDERR_FILENO);

	return foreground > 0 && foreground != getpgrp();
}

static void draw(uint64_t now_ns, uint64_t done, uint64_t total)
{
	char line[256], share[32] = "";
	struct winsize size = { 0 };

	if (total)
		(void)snprintf(share, sizeof(share), "%" PRIu64 "%%, ",
			       MIN(done * 100 / total, 100));
	(void)snprintf(line, sizeof(line), ERASE "verbfab: %s (%s%" PRIu64 " s)", progress.stage,
		       share, (now_ns - progress.start_ns) / NS_PER_S);
	/* A line that has wrapped cannot be erased. */
	ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
	sys_write(STDERR_FILENO, line,
		  strnlen(line, strlen(ERASE) + (size.ws_col ?: USUAL_COLUMNS) - 1));
	progress.is_drawn = true;
}

static void *keep_drawing(void *unused)
{
	pthread_mutex_lock(&progress.mutex);
	while (progress.is_running) {
		const uint64_t now_ns = clock_now_ns();
		const uint64_t done = progress.done, total = progress.total;

		if (now_ns >= progress.due_ns) {
			if ((!total || done != progress.done_before) && !is_in_background())
				draw(now_ns, done, total);
			progress.due_ns = now_ns + INTERVAL_NS;
		}
		progress.done_before = done;

		const struct timespec next = timespec_from_ns(now_ns + INTERVAL_NS);

		pthread_cond_timedwait(&progress.ended, &progress.mutex, &next);
	}
	pthread_mutex_unlock(&progress.mutex);
	return unused;
}

/* Signals stay with the thread that does the work. */
static void start(void)
{
	pthread_condattr_t monotonic;
	sigset_t all, before;

	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&progress.ended, &monotonic);
	progress.start_ns = clock_now_ns();
	progress.due_ns = progress.start_ns + FIRST_DELAY_NS;
	log_before_warning = progress_erase;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	progress.is_running = pthread_create(&progress.thread, NULL, keep_drawing, NULL) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void progress_stage(const char *format, ...)
{
	va_list args;

	pthread_mutex_lock(&progress.mutex);
	va_start(args, format);
	(void)vsnprintf(progress.stage, sizeof(progress.stage), format, args);
	va_end(args);
	progress_count(0, 0);
	if (!progress.is_running && is_wanted())
		start();
	pthread_mutex_unlock(&progress.mutex);
}

void progress_count(uint64_t done, uint64_t total)
{
	atomic_store_explicit(&progress.done, done, memory_order_relaxed);
	atomic_store_explicit(&progress.total, total, memory_order_relaxed);
}

bool progress_is_running(void)
{
	return progress.is_running;
}

void progress_erase(void)
{
	pthread_mutex_lock(&progress.mutex);
	if (progress.is_drawn)
		sys_write(STDERR_FILENO, ERASE, strlen(ERASE));
	progress.is_drawn = false;
	progress.due_ns = MAX(progress.due_ns, clock_now_ns() + INTERVAL_NS);
	pthread_mutex_unlock(&progress.mutex);
}

void progress_end(void)
{
	if (!progress.is_running)
		return;
	pthread_mutex_lock(&progress.mutex);
	progress.is_running = false;
	pthread_cond_signal(&progress.ended);
	pthread_mutex_unlock(&progress.mutex);
	pthread_join(progress.thread, NULL);
	pthread_cond_destroy(&progress.ended);
	progress_erase();
}
