#include "datapath/peer_cache.h"

#include "base/clock.h"
#include "base/sys.h"
#include "datapath/executor.h"
#include "datapath/umem.h"

#include <errno.h>
#include <stdlib.h>

/* Fetching a descriptor costs as much as thirty copies without it. */
#define MISSES_PER_REPLACEMENT 512
#define MAPPING_TABLE_BYTES (PAGE_FILE_MAPPINGS * sizeof(uint8_t *))

int peer_cache_init(struct peer_cache *peer_cache)
{
	*peer_cache = (struct peer_cache){ .peers = calloc(ROOT_MAX_EXPORTS, sizeof(struct peer)),
					   .mutex = PTHREAD_MUTEX_INITIALIZER };
	return peer_cache->peers ? 0 : -ENOMEM;
}

void peer_cache_destroy(struct view *view)
{
	peer_cache_reset(view);
	free(view->peer_cache.peers);
}

/* A user counts itself and then checks the id; we clear the id and then check the count. */
static bool try_close(struct view *view, struct peer_fd *peer_fd)
{
	const uint32_t id = atomic_exchange(&peer_fd->id, 0);

	if (id && atomic_load(&peer_fd->users)) {
		atomic_store(&peer_fd->id, id);
		return false;
	}
	if (id)
		view->ops->close(peer_fd->fd);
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

static struct peer_fd *find(struct peer_cache *peer_cache, uint32_t id)
{
	for (struct peer_fd *peer_fd = peer_cache->open; peer_fd < peer_cache->open + PEER_FDS_MAX;
	     peer_fd++) {
		if (atomic_load_explicit(&peer_fd->id, memory_order_relaxed) != id)
			continue;
		atomic_fetch_add(&peer_fd->users, 1);
		if (likely(atomic_load(&peer_fd->id) == id))
			return peer_fd;
		peer_fd_put(peer_fd);
	}
	return NULL;
}

/* One that is closed or whose export has gone, or NULL. */
static struct peer_fd *find_spare(struct view *view)
{
	for (uint32_t i = 0; i < PEER_FDS_MAX; i++) {
		struct peer_fd *peer_fd = &view->peer_cache.open[i];
		const uint32_t id = atomic_load(&peer_fd->id);

		if (!id || !export_alive(view->root, id))
			return peer_fd;
	}
	return NULL;
}

/* The victim is drawn at random, since peers that take turns would each push out the next. */
static bool open_peer_fd(struct view *view, uint32_t id)
{
	struct peer_cache *peer_cache = &view->peer_cache;
	struct peer_fd *peer_fd = find(peer_cache, id);

	if (peer_fd) {
		peer_fd_put(peer_fd);
		return true;
	}
	peer_fd = find_spare(view)
			  ?: &peer_cache->open[(uint32_t)rand_r(&peer_cache->victim_seed) %
					       PEER_FDS_MAX];
	if (!try_close(view, peer_fd))
		return false;
	peer_fd->fd = fetch(view, id, 0);
	if (peer_fd->fd >= 0)
		atomic_store(&peer_fd->id, id);
	return peer_fd->fd >= 0;
}

/* The service's descriptors are at hand, so its wishes come true at once. */
static bool wish_for(struct executor *executor, struct peer_wish wish)
{
	if (executor->view->ops->owns_descriptors)
		return peer_cache_fetch(executor->view, wish);
	executor->wish = wish;
	return false;
}

static __attribute__((noinline)) struct peer_fd *get_slowly(struct executor *executor, uint32_t id,
							    enum peer_fd_need need)
{
	struct view *view = executor->view;

	if (need == PEER_FD_IF_CHEAP && !view->ops->owns_descriptors && !find_spare(view) &&
	    atomic_fetch_add(&view->peer_cache.misses, 1) % MISSES_PER_REPLACEMENT)
		return NULL;
	return wish_for(executor, (struct peer_wish){ id, 0 }) ? find(&view->peer_cache, id) : NULL;
}

/* Drops a descriptor from the cache if the program has closed it. */
static __attribute__((noinline)) bool confirm(struct view *view, struct peer_fd *peer_fd,
					      uint64_t now_ns)
{
	const int fd = peer_fd->fd;

	if (likely(view->ops->is_intact(fd))) {
		atomic_store_explicit(&peer_fd->confirmed_ns, now_ns, memory_order_relaxed);
		return true;
	}
	peer_fd_put(peer_fd);
	peer_cache_give_up(view, fd);
	return false;
}

/* Asking the kernel at each use would add a fifth to a small copy. We see every close but one in
 * inline assembly, so once in each of the kernel's ticks is enough. */
static bool is_trusted(struct view *view, struct peer_fd *peer_fd)
{
	if (!view->ops->is_intact)
		return true;

	const uint64_t tick_ns = clock_tick_ns();

	return atomic_load_explicit(&peer_fd->confirmed_ns, memory_order_relaxed) == tick_ns ||
	       confirm(view, peer_fd, tick_ns);
}

void peer_cache_doubt(struct view *view)
{
	for (uint32_t i = 0; i < PEER_FDS_MAX; i++)
		atomic_store_explicit(&view->peer_cache.open[i].confirmed_ns, 0,
				      memory_order_relaxed);
}

struct peer_fd *peer_fd_get(struct executor *executor, uint32_t id, enum peer_fd_need need)
{
	if (unlikely(!id))
		return NULL;

	struct peer_fd *peer_fd = find(&executor->view->peer_cache, id);

	return peer_fd && is_trusted(executor->view, peer_fd) ? peer_fd
							      : get_slowly(executor, id, need);
}

static void unmap_all(struct peer *peer)
{
	for (uint32_t i = 0; peer->mappings && i < PAGE_FILE_MAPPINGS; i++)
		if (peer->mappings[i])
			sys_munmap(peer->mappings[i], PAGE_FILE_MAPPING_BYTES);
	if (peer->mappings)
		sys_munmap(peer->mappings, MAPPING_TABLE_BYTES);
	peer->mappings = NULL;
	peer->mapped = 0;
}

/* Mappings are used without a count. So those of a process that has gone are first hidden, and
 * unmapped only when no other thread can have found them before. */
static void unmap_dead(struct view *view)
{
	for (uint32_t index = 0; index < view->root->export_end; index++) {
		struct peer *peer = &view->peer_cache.peers[index];

		if (!peer->mappings || (peer->mapped && export_alive(view->root, peer->mapped)))
			continue;
		atomic_store(&peer->mapped, 0);
		if (!executors_are_at_work(view))
			unmap_all(peer);
	}
}

static uint8_t *add_mapping(struct view *view, uint32_t process, uint32_t mapping)
{
	struct peer *peer = &view->peer_cache.peers[export_index(process)];

	unmap_dead(view);
	if (!peer->mappings) {
		void *table = sys_mmap(NULL, MAPPING_TABLE_BYTES, PROT_READ | PROT_WRITE,
				       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		if (table == MAP_FAILED)
			return NULL;
		peer->mappings = table;
		atomic_store(&peer->mapped, process);
	}

	const int fd = peer->mapped == process ? fetch(view, process, EXPORT_PAGE_FILE) : -1;

	if (fd < 0)
		return NULL;

	uint8_t *pages = arena_map_once(&peer->mappings[mapping], fd,
					mapping * PAGE_FILE_MAPPING_BYTES, PAGE_FILE_MAPPING_BYTES);

	view->ops->close(fd);
	return pages;
}

uint8_t *peer_cache_map(struct executor *executor, uint32_t process, uint32_t mapping)
{
	return wish_for(executor, (struct peer_wish){ process, mapping + 1 })
		       ? executor->view->peer_cache.peers[export_index(process)].mappings[mapping]
		       : NULL;
}

bool peer_cache_fetch(struct view *view, struct peer_wish wish)
{
	if (!export_alive(view->root, wish.id) || pthread_mutex_trylock(&view->peer_cache.mutex))
		return false;

	const bool is_granted = wish.mapping ? add_mapping(view, wish.id, wish.mapping - 1) != NULL
					     : open_peer_fd(view, wish.id);

	pthread_mutex_unlock(&view->peer_cache.mutex);
	return is_granted;
}

bool peer_cache_give_up(struct view *view, int fd)
{
	struct peer_cache *peer_cache = &view->peer_cache;
	bool is_free = true;

	if (pthread_mutex_trylock(&peer_cache->mutex))
		return false;
	for (uint32_t i = 0; i < PEER_FDS_MAX; i++)
		if (peer_cache->open[i].id && peer_cache->open[i].fd == fd)
			is_free = try_close(view, &peer_cache->open[i]);
	pthread_mutex_unlock(&peer_cache->mutex);
	return is_free;
}

void peer_cache_forget(struct view *view, uint32_t id)
{
	for (uint32_t i = 0; i < PEER_FDS_MAX; i++)
		if (view->peer_cache.open[i].id == id)
			try_close(view, &view->peer_cache.open[i]);
	unmap_all(&view->peer_cache.peers[export_index(id)]);
}

void peer_cache_reset(struct view *view)
{
	for (uint32_t i = 0; i < PEER_FDS_MAX; i++) {
		view->peer_cache.open[i].users = 0;
		try_close(view, &view->peer_cache.open[i]);
	}
	for (uint32_t index = 0; view->root && index < view->root->export_end; index++)
		if (view->peer_cache.peers[index].mappings)
			unmap_all(&view->peer_cache.peers[index]);
}
