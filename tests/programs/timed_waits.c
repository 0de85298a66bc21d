/* Sleeps and time-outs on a timed fabric. Each case checks how long its waits have taken. */
#include "cases.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <threads.h>
#include <unistd.h>

#define MINUTE (&(struct timespec){ .tv_sec = 60 })

#define TAKES(wanted_ms, check)                                                                    \
	do {                                                                                       \
		const double began_ms = now_ms();                                                  \
                                                                                                   \
		check;                                                                             \
		check_equal((long)(now_ms() - began_ms + 0.5), wanted_ms, "the time", __LINE__);   \
	} while (0)

static int ends[2];
static pthread_t main_thread;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static double now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static const struct timespec *in_a_minute(clockid_t clock)
{
	static struct timespec time;

	clock_gettime(clock, &time);
	time.tv_sec += 60;
	return &time;
}

static pthread_t start(void *(*function)(void *))
{
	pthread_t thread;

	EQUAL(pthread_create(&thread, NULL, function, NULL), 0);
	return thread;
}

static void *write_later(void *argument)
{
	sleep(20);
	EQUAL(write(ends[1], "x", 1), 1);
	return argument;
}

static void *signal_later(void *argument)
{
	sleep(20);
	pthread_kill(main_thread, SIGUSR2);
	return argument;
}

static void take_byte(void)
{
	EQUAL(read(ends[0], &(char){ 0 }, 1), 1);
}

static void sleeps(void)
{
	TAKES(60000, EQUAL(sleep(60), 0));
	TAKES(3, OK(usleep(3000)));
	TAKES(60000, OK(nanosleep(MINUTE, NULL)));
	TAKES(60000, OK(thrd_sleep(MINUTE, NULL)));
	TAKES(60000, OK(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, in_a_minute(CLOCK_REALTIME),
					NULL)));
	TAKES(60000, OK(poll(NULL, 0, 60000)));
	TAKES(60000, OK(select(0, NULL, NULL, NULL, &(struct timeval){ .tv_sec = 60 })));
	FAILS(nanosleep(&(struct timespec){ .tv_nsec = -1 }, NULL), EINVAL);
}

static void descriptors(void)
{
	struct pollfd entry = { ends[0], POLLIN, 0 };
	struct epoll_event event = { .events = EPOLLIN };
	struct timeval delay = { .tv_sec = 60 };
	const int set = epoll_create1(0);
	fd_set readers;
	sigset_t all;

	sigfillset(&all);
	OK(epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &event));
	TAKES(60000, EQUAL(poll(&entry, 1, 60000), 0));
	TAKES(60000, EQUAL(ppoll(&entry, 1, MINUTE, &all), 0));
	TAKES(60000, EQUAL(epoll_wait(set, &event, 1, 60000), 0));
	FD_ZERO(&readers);
	FD_SET(ends[0], &readers);
	TAKES(60000, EQUAL(pselect(ends[0] + 1, &readers, NULL, NULL, MINUTE, &all), 0));
	EQUAL(FD_ISSET(ends[0], &readers), 0);

	FD_SET(ends[0], &readers);
	start(write_later);
	TAKES(20000, EQUAL(select(ends[0] + 1, &readers, NULL, NULL, &delay), 1));
	EQUAL(delay.tv_sec + (delay.tv_usec > 500000), 40);
	take_byte();
	start(write_later);
	TAKES(20000, EQUAL(epoll_wait(set, &event, 1, -1), 1));
	take_byte();
	FAILS(epoll_wait(ends[0], &event, 1, 10), EINVAL);
}

static void *hold_mutex(void *argument)
{
	pthread_mutex_lock(&mutex);
	sleep(150);
	pthread_mutex_unlock(&mutex);
	return argument;
}

static void locks(void)
{
	pthread_cond_t cond = PTHREAD_COND_INITIALIZER, steady;
	pthread_condattr_t attributes;
	sem_t semaphore;
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(&steady, &attributes);
	pthread_mutex_lock(&mutex);
	TAKES(60000,
	      EQUAL(pthread_cond_timedwait(&cond, &mutex, in_a_minute(CLOCK_REALTIME)), ETIMEDOUT));
	TAKES(60000, EQUAL(pthread_cond_timedwait(&steady, &mutex, in_a_minute(CLOCK_MONOTONIC)),
			   ETIMEDOUT));
	TAKES(0, EQUAL(pthread_cond_timedwait(&cond, &mutex, MINUTE), ETIMEDOUT));
	pthread_mutex_unlock(&mutex);
	sem_init(&semaphore, 0, 0);
	TAKES(60000, FAILS(sem_timedwait(&semaphore, in_a_minute(CLOCK_REALTIME)), ETIMEDOUT));
	TAKES(60000, FAILS(sigtimedwait(&all, NULL, MINUTE), EAGAIN));

	const pthread_t holder = start(hold_mutex);

	TAKES(60000,
	      EQUAL(pthread_timedjoin_np(holder, NULL, in_a_minute(CLOCK_REALTIME)), ETIMEDOUT));
	TAKES(60000,
	      EQUAL(pthread_mutex_timedlock(&mutex, in_a_minute(CLOCK_REALTIME)), ETIMEDOUT));
	TAKES(30000, EQUAL(pthread_timedjoin_np(holder, NULL, in_a_minute(CLOCK_REALTIME)), 0));
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void by_number(void)
{
	uint32_t word = 0;

	TAKES(60000, OK(syscall(SYS_nanosleep, MINUTE, NULL)));
	TAKES(60000, FAILS(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, MINUTE), ETIMEDOUT));
	TAKES(60000, FAILS(syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, 0,
				   in_a_minute(CLOCK_MONOTONIC), NULL, FUTEX_BITSET_MATCH_ANY),
			   ETIMEDOUT));
	TAKES(0, FAILS(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 1, MINUTE), EAGAIN));
}

static void sockets(void)
{
	static char bytes[1 << 22];
	const struct timeval minute = { .tv_sec = 60 };
	int pair[2];

	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	OK(setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &minute, sizeof(minute)));
	OK(setsockopt(pair[0], SOL_SOCKET, SO_SNDTIMEO, &minute, sizeof(minute)));
	TAKES(60000, FAILS(read(pair[0], bytes, 1), EAGAIN));
	TAKES(0, FAILS(recv(pair[0], bytes, 1, MSG_DONTWAIT), EAGAIN));
	EQUAL(write(pair[1], bytes, 3), 3);
	TAKES(60000, EQUAL(recv(pair[0], bytes, 8, MSG_WAITALL), 3));
	TAKES(60000, EQUAL(send(pair[0], bytes, sizeof(bytes), 0) < (ssize_t)sizeof(bytes), 1));
}

/* Real time passes here, and none of the fabric's. */
static void *write_after_host_time(void *argument)
{
	for (int i = 0; i < 300000; i++)
		getppid();
	EQUAL(write(ends[1], "x", 1), 1);
	return argument;
}

static void slow_host(void)
{
	const struct timeval delay = { .tv_usec = 2000 };

	OK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &delay, sizeof(delay)));
	start(write_after_host_time);
	TAKES(0, take_byte());
	OK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ 0 }, sizeof(delay)));
}

static sigjmp_buf escape;

static void nap(int number __attribute__((unused)))
{
	poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, 1000);
}

static void jump(int number)
{
	siglongjmp(escape, number);
}

static void jump_in_place(int number)
{
	if (!sigsetjmp(escape, 1))
		jump(number);
}

static void signals(void)
{
	pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
	struct pollfd entry = { ends[0], POLLIN, 0 };
	struct timespec left;

	sigaction(SIGUSR2, &(struct sigaction){ .sa_handler = nap }, NULL);
	start(signal_later);
	TAKES(21000, FAILS(nanosleep(MINUTE, &left), EINTR));
	EQUAL(left.tv_sec >= 38 && left.tv_sec <= 40, 1);
	start(signal_later);
	TAKES(21000, FAILS(poll(&entry, 1, 60000), EINTR));
	start(signal_later);
	pthread_mutex_lock(&mutex);
	TAKES(60000,
	      EQUAL(pthread_cond_timedwait(&cond, &mutex, in_a_minute(CLOCK_REALTIME)), ETIMEDOUT));
	pthread_mutex_unlock(&mutex);

	sigaction(SIGUSR2, &(struct sigaction){ .sa_handler = jump }, NULL);
	start(signal_later);
	if (!sigsetjmp(escape, 1))
		poll(&entry, 1, 60000);
	TAKES(100000, EQUAL(poll(&entry, 1, 100000), 0));
	TAKES(100000, EQUAL(sleep(100), 0));

	/* The deadline of a wait that was left interrupts nothing, and that of another still holds.
	 */
	start(signal_later);
	if (!sigsetjmp(escape, 1))
		poll(&entry, 1, 60000);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = jump_in_place }, NULL);
	alarm(100);
	TAKES(100000, FAILS(pause(), EINTR));
	alarm(20);
	pthread_mutex_lock(&mutex);
	TAKES(60000,
	      EQUAL(pthread_cond_timedwait(&cond, &mutex, in_a_minute(CLOCK_REALTIME)), ETIMEDOUT));
	pthread_mutex_unlock(&mutex);
}

static void *sleep_long(void *argument)
{
	sleep(600);
	return argument;
}

static void *poll_long(void *argument)
{
	poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, 600000);
	return argument;
}

static void cancel(void *(*function)(void *))
{
	const pthread_t thread = start(function);
	void *result;

	sleep(1);
	pthread_cancel(thread);
	TAKES(0, pthread_join(thread, &result));
	EQUAL(result, PTHREAD_CANCELED);
}

static void cancellation(void)
{
	cancel(sleep_long);
	cancel(poll_long);
}

static void probes(void)
{
	double began_ms = now_ms();

	start(write_later);
	while (!poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, 0))
		continue;
	EQUAL((now_ms() - began_ms) / 100, 200);
	take_byte();
	began_ms = now_ms();
	start(write_later);
	while (recv(ends[0], &(char){ 0 }, 1, MSG_DONTWAIT) < 0)
		continue;
	EQUAL((now_ms() - began_ms) / 100, 200);
}

int main(int count, char **words)
{
	static const struct test_case cases[] = { CASE(sleeps),	 CASE(descriptors),
						  CASE(locks),	 CASE(by_number),
						  CASE(sockets), CASE(slow_host),
						  CASE(signals), CASE(cancellation),
						  CASE(probes),	 { NULL, NULL } };

	main_thread = pthread_self();
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	return count < 2 ? EXIT_FAILURE : run_cases(cases, words + 1);
}
