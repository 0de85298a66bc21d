#include "preload/share/lock.h"

#include <pthread.h>

static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER; /* taken first */
static pthread_mutex_t reading = PTHREAD_MUTEX_INITIALIZER;

static void block_signals(sigset_t *saved)
{
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, saved);
}

/* `saved` may be static, and is then another thread's as soon as the mutex is free. */
static void unlock_and_unblock(pthread_mutex_t *mutex, const sigset_t *saved)
{
	const sigset_t mask = *saved;

	pthread_mutex_unlock(mutex);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

void share_lock(sigset_t *saved)
{
	sigset_t mask;

	block_signals(&mask);
	pthread_mutex_lock(&changing);
	pthread_mutex_lock(&reading);
	*saved = mask;
}

void share_unlock(const sigset_t *saved)
{
	pthread_mutex_unlock(&reading);
	unlock_and_unblock(&changing, saved);
}

void share_lock_to_read(sigset_t *saved)
{
	block_signals(saved);
	pthread_mutex_lock(&reading);
}

void share_unlock_after_reading(const sigset_t *saved)
{
	unlock_and_unblock(&reading, saved);
}

void share_lock_admit_readers(void)
{
	pthread_mutex_unlock(&reading);
}

void share_unlock_in_parent(const sigset_t *saved)
{
	unlock_and_unblock(&changing, saved);
}

void share_unlock_in_child(const sigset_t *saved)
{
	pthread_mutex_init(&reading, NULL);
	unlock_and_unblock(&changing, saved);
}
