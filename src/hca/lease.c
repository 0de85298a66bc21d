#include "hca/lease.h"

#include "hca/page_file.h"
#include "hca/view.h"

#include <errno.h>
#include <stdlib.h>

int leases_init(struct leases *leases)
{
	*leases = (struct leases){ .by_index = calloc(ROOT_MAX_EXPORTS, sizeof(struct lease)),
				   .mutex = PTHREAD_MUTEX_INITIALIZER };
	return leases->by_index ? 0 : -ENOMEM;
}

void leases_destroy(struct view *view)
{
	leases_reset(view);
	free(view->leases.by_index);
}

static void release(struct view *view, struct lease *lease)
{
	windows_destroy(lease->windows, PAGE_FILE_WINDOWS, PAGE_FILE_WINDOW_BYTES);
	lease->windows = NULL;
	while (lease->fds.count)
		view->ops->close(lease->fds.fd[--lease->fds.count]);
}

/* A user counts itself and then checks the id; we clear the id and then check the count. */
static bool try_close(struct view *view, uint32_t position)
{
	struct leases *leases = &view->leases;
	struct lease *lease = &leases->by_index[leases->open[position]];
	const uint32_t id = atomic_exchange(&lease->id, 0);

	if (atomic_load(&lease->users)) {
		atomic_store(&lease->id, id);
		return false;
	}
	release(view, lease);
	leases->open[position] = leases->open[--leases->open_count];
	return true;
}

static void close_dead(struct view *view)
{
	const struct leases *leases = &view->leases;

	for (uint32_t position = leases->open_count; position-- > 0;)
		if (!export_alive(view->root, leases->by_index[leases->open[position]].id))
			try_close(view, position);
}

static bool open_lease(struct view *view, struct lease *lease, uint32_t id)
{
	struct leases *leases = &view->leases;

	close_dead(view);
	if (lease->id)
		return lease->id == id;
	if (leases->open_count == LEASES_MAX_OPEN &&
	    !try_close(view, leases->next_victim++ % LEASES_MAX_OPEN))
		return false;
	if (view->ops->fetch(view, id, &lease->fds))
		return false;
	if (lease->fds.count > LEASE_PAGE_FILE)
		lease->windows = calloc(PAGE_FILE_WINDOWS, sizeof(*lease->windows));
	lease->vm_calls_refused = false;
	leases->open[leases->open_count++] = export_index(id);
	atomic_store(&lease->id, id);
	return true;
}

static RARE struct lease *get_slowly(struct view *view, struct lease *lease, uint32_t id)
{
	if (!export_alive(view->root, id) || pthread_mutex_trylock(&view->leases.mutex))
		return NULL;

	const bool opened = open_lease(view, lease, id);

	if (opened)
		atomic_fetch_add(&lease->users, 1);
	pthread_mutex_unlock(&view->leases.mutex);
	return opened ? lease : NULL;
}

struct lease *lease_get(struct view *view, uint32_t id)
{
	struct lease *lease = &view->leases.by_index[export_index(id)];

	atomic_fetch_add(&lease->users, 1);
	if (likely(atomic_load(&lease->id) == id))
		return lease;
	lease_put(lease);
	return get_slowly(view, lease, id);
}

bool leases_give_up(struct view *view, int fd)
{
	struct leases *leases = &view->leases;
	bool is_free = true;

	if (pthread_mutex_trylock(&leases->mutex))
		return false;
	for (uint32_t position = leases->open_count; position-- > 0;) {
		const struct message_fds *fds = &leases->by_index[leases->open[position]].fds;

		for (uint32_t i = 0; i < fds->count; i++)
			if (fds->fd[i] == fd)
				is_free = try_close(view, position);
	}
	pthread_mutex_unlock(&leases->mutex);
	return is_free;
}

void leases_sweep(struct view *view)
{
	pthread_mutex_lock(&view->leases.mutex);
	close_dead(view);
	pthread_mutex_unlock(&view->leases.mutex);
}

void leases_reset(struct view *view)
{
	struct leases *leases = &view->leases;

	while (leases->open_count) {
		struct lease *lease = &leases->by_index[leases->open[--leases->open_count]];

		release(view, lease);
		lease->id = 0;
		lease->users = 0;
	}
}
