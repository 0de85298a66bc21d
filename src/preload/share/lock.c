#include "preload/share/lock.h"

#include "preload/bare_lock.h"

/* They are taken in this order. */
static struct bare_lock forking;
static struct bare_lock changing;
static struct bare_lock reading;

void share_lock(uint64_t *saved)
{
	*saved = bare_lock_enter(&changing);
	bare_lock_take(&reading);
}

void share_unlock(const uint64_t *saved)
{
	bare_lock_release(&reading);
	bare_lock_leave(&changing, *saved);
}

void share_lock_to_read(uint64_t *saved)
{
	*saved = bare_lock_enter(&reading);
}

void share_unlock_after_reading(const uint64_t *saved)
{
	bare_lock_leave(&reading, *saved);
}

void share_exclude_forks(uint64_t *saved)
{
	*saved = bare_lock_enter(&forking);
}

void share_admit_forks(const uint64_t *saved)
{
	bare_lock_leave(&forking, *saved);
}

void share_lock_for_fork(uint64_t *saved)
{
	share_exclude_forks(saved);
	bare_lock_take(&changing);
	bare_lock_take(&reading);
}

void share_lock_admit_readers(void)
{
	bare_lock_release(&reading);
}

void share_unlock_in_parent(const uint64_t *saved)
{
	bare_lock_release(&changing);
	share_admit_forks(saved);
}

void share_unlock_in_child(const uint64_t *saved)
{
	reading = (struct bare_lock){ 0 };
	share_unlock_in_parent(saved);
}
