#include "datapath/peer_cache.h"

#include "base/clock.h"
#include "base/sys.h"
#include "datapath/executor.h"
#include "datapath/page_file.h"

#include <errno.h>
#include <stdlib.h>

/* Fetching a descriptor costs as much as thirty copies without it. */
#define MISSES_PER_REPLACEMENT 512
#define WINDOW_TABLE_BYTES (PAGE_FILE_WINDOWS * sizeof(uint8_t *))

int leases_init(struct leases *leases)
{
	*leases = (struct leases){ .peers = calloc(ROOT_MAX_EXPORTS, sizeof(struct peer)),
				   .mutex = PTHREAD_MUTEX_INITIALIZER };
	return leases->peers ? 0 : -ENOMEM;
}

void leases_destroy(struct view *view)
{
	leases_reset(view);
	free(view->leases.peers);
}

/* A user counts itself and then checks the id; we clear the id and then check the count. */
static bool try_close(struct view *view, struct lease *lease)
{
	const uint32_t id = atomic_exchange(&lease->id, 0);

	if (id && atomic_load(&lease->users)) {
		atomic_store(&lease->id, id);
		return false;
	}
	if (id)
		view->ops->close(lease->fd);
	return true;
}

/* Keeps one of an export's descriptors. Returns it, or -1. */
static int fetch(struct view *view, uint32_t id, uint32_t which)
{
	struct message_fds fds;

	if (view->ops->fetch(view, id, &fds))
		return -1;
	for (uint32_t i = 0; i < fds.count; i++)
		if (i != which)
			view->ops->close(fds.fd[i]);
	return which < fds.count ? fds.fd[which] : -1;
}

static struct lease *find(struct leases *leases, uint32_t id)
{
	for (struct lease *lease = leases->open; lease < leases->open + LEASES_MAX_OPEN; lease++) {
		if (atomic_load_explicit(&lease->id, memory_order_relaxed) != id)
			continue;
		atomic_fetch_add(&lease->users, 1);
		if (likely(atomic_load(&lease->id) == id))
			return lease;
		lease_put(lease);
	}
	return NULL;
}

/* One that is closed or whose export has gone, or NULL. */
static struct lease *find_spare(struct view *view)
{
	for (uint32_t i = 0; i < LEASES_MAX_OPEN; i++) {
		struct lease *lease = &view->leases.open[i];
		const uint32_t id = atomic_load(&lease->id);

		if (!id || !export_alive(view->root, id))
			return lease;
	}
	return NULL;
}

/* The victim is drawn at random, since peers that take turns would each push out the next. */
static bool open_lease(struct view *view, uint32_t id)
{
	struct leases *leases = &view->leases;
	struct lease *lease = find(leases, id);

	if (lease) {
		lease_put(lease);
		return true;
	}
	lease = find_spare(view)
			?: &leases->open[(uint32_t)rand_r(&leases->victim_seed) % LEASES_MAX_OPEN];
	if (!try_close(view, lease))
		return false;
	lease->fd = fetch(view, id, 0);
	if (lease->fd >= 0)
		atomic_store(&lease->id, id);
	return lease->fd >= 0;
}

/* The service's descriptors are at hand, so its wishes come true at once. */
static bool wish_for(struct worker *worker, struct lease_wish wish)
{
	worker->wish = wish;
	return worker->view->is_service && lease_fetch_wish(worker);
}

static __attribute__((noinline)) struct lease *get_slowly(struct worker *worker, uint32_t id,
							  enum lease_need need)
{
	struct view *view = worker->view;

	if (need == LEASE_IF_CHEAP && !view->is_service && !find_spare(view) &&
	    atomic_fetch_add(&view->leases.misses, 1) % MISSES_PER_REPLACEMENT)
		return NULL;
	return wish_for(worker, (struct lease_wish){ id, 0 }) ? find(&view->leases, id) : NULL;
}

/* Puts and closes a lease whose descriptor the program has closed. */
static __attribute__((noinline)) bool confirm(struct view *view, struct lease *lease,
					      uint64_t now_ns)
{
	const int fd = lease->fd;

	if (likely(view->ops->is_intact(fd))) {
		atomic_store_explicit(&lease->confirmed_ns, now_ns, memory_order_relaxed);
		return true;
	}
	lease_put(lease);
	leases_give_up(view, fd);
	return false;
}

/* Asking the kernel at each use would add a fifth to a small copy. We see every close but one in
 * inline assembly, so once in each of the kernel's ticks is enough. */
static bool is_trusted(struct view *view, struct lease *lease)
{
	if (!view->ops->is_intact)
		return true;

	const uint64_t tick_ns = clock_tick_ns();

	return atomic_load_explicit(&lease->confirmed_ns, memory_order_relaxed) == tick_ns ||
	       confirm(view, lease, tick_ns);
}

void leases_doubt(struct view *view)
{
	for (uint32_t i = 0; i < LEASES_MAX_OPEN; i++)
		atomic_store_explicit(&view->leases.open[i].confirmed_ns, 0, memory_order_relaxed);
}

struct lease *lease_get(struct worker *worker, uint32_t id, enum lease_need need)
{
	if (unlikely(!id))
		return NULL;

	struct lease *lease = find(&worker->view->leases, id);

	return lease && is_trusted(worker->view, lease) ? lease : get_slowly(worker, id, need);
}

static void unmap_windows(struct peer *peer)
{
	for (uint32_t i = 0; peer->windows && i < PAGE_FILE_WINDOWS; i++)
		if (peer->windows[i])
			sys_munmap(peer->windows[i], PAGE_FILE_WINDOW_BYTES);
	if (peer->windows)
		sys_munmap(peer->windows, WINDOW_TABLE_BYTES);
	peer->windows = NULL;
	peer->mapped = 0;
}

/* Windows are used without a count. So those of a process that has gone are first hidden, and
 * unmapped only when no other thread can have found them before. */
static void unmap_dead(struct worker *worker)
{
	struct view *view = worker->view;

	for (uint32_t index = 0; index < view->root->export_end; index++) {
		struct peer *peer = &view->leases.peers[index];

		if (!peer->windows || (peer->mapped && export_alive(view->root, peer->mapped)))
			continue;
		atomic_store(&peer->mapped, 0);
		if (!worker_has_siblings(worker))
			unmap_windows(peer);
	}
}

static uint8_t *map_window(struct worker *worker, uint32_t process, uint32_t window)
{
	struct view *view = worker->view;
	struct peer *peer = &view->leases.peers[export_index(process)];

	unmap_dead(worker);
	if (!peer->windows) {
		void *table = sys_mmap(NULL, WINDOW_TABLE_BYTES, PROT_READ | PROT_WRITE,
				       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		if (table == MAP_FAILED)
			return NULL;
		peer->windows = table;
		atomic_store(&peer->mapped, process);
	}

	const int fd = peer->mapped == process ? fetch(view, process, LEASE_PAGE_FILE) : -1;

	if (fd < 0)
		return NULL;

	uint8_t *pages = window_map(&peer->windows[window], fd, window * PAGE_FILE_WINDOW_BYTES,
				    PAGE_FILE_WINDOW_BYTES);

	view->ops->close(fd);
	return pages;
}

uint8_t *lease_map_window(struct worker *worker, uint32_t process, uint32_t window)
{
	return wish_for(worker, (struct lease_wish){ process, window + 1 })
		       ? worker->view->leases.peers[export_index(process)].windows[window]
		       : NULL;
}

bool lease_fetch_wish(struct worker *worker)
{
	struct view *view = worker->view;
	const struct lease_wish wish = worker->wish;

	worker->wish.id = 0;
	if (!export_alive(view->root, wish.id) || pthread_mutex_trylock(&view->leases.mutex))
		return false;

	const bool is_granted = wish.window ? map_window(worker, wish.id, wish.window - 1) != NULL
					    : open_lease(view, wish.id);

	pthread_mutex_unlock(&view->leases.mutex);
	return is_granted;
}

bool leases_give_up(struct view *view, int fd)
{
	struct leases *leases = &view->leases;
	bool is_free = true;

	if (pthread_mutex_trylock(&leases->mutex))
		return false;
	for (uint32_t i = 0; i < LEASES_MAX_OPEN; i++)
		if (leases->open[i].id && leases->open[i].fd == fd)
			is_free = try_close(view, &leases->open[i]);
	pthread_mutex_unlock(&leases->mutex);
	return is_free;
}

void leases_forget(struct view *view, uint32_t id)
{
	for (uint32_t i = 0; i < LEASES_MAX_OPEN; i++)
		if (view->leases.open[i].id == id)
			try_close(view, &view->leases.open[i]);
	unmap_windows(&view->leases.peers[export_index(id)]);
}

void leases_reset(struct view *view)
{
	for (uint32_t i = 0; i < LEASES_MAX_OPEN; i++) {
		view->leases.open[i].users = 0;
		try_close(view, &view->leases.open[i]);
	}
	for (uint32_t index = 0; view->root && index < view->root->export_end; index++)
		if (view->leases.peers[index].windows)
			unmap_windows(&view->leases.peers[index]);
}
