#include "net/capture.h"

#include "core/registry.h"

#include <stdlib.h>
#include <unistd.h>

/* Well within the time for which a command waits for the fabric's end. */
#define DRAIN_NS (5 * NS_PER_S)

struct capture {
	struct loop *loop;
	struct fabric *fabric;
	struct list files;
	struct timer service_flags;
	bool is_active;
};

void capture_flush(struct capture *capture)
{
	const bool was_active = capture->is_active;

	capture->is_active = false;
	list_for_each(file, &capture->files, struct capture_file, link) {
		capture_file_flush(file);
		capture->is_active |= file->holders && !file->stopped;
		if (!file->holders && !capture_file_has_backlog(file)) {
			list_remove(&file->link);
			capture_file_close(file, 0);
		}
	}
	if (capture->is_active != was_active)
		registry_reroute(capture->fabric->registry);
}

static void attend(struct timer *timer)
{
	capture_flush(container_of(timer, struct capture, service_flags));
}

struct capture *capture_create(struct loop *loop, struct fabric *fabric)
{
	struct capture *capture = malloc(sizeof(*capture));

	if (!capture)
		return NULL;
	*capture = (struct capture){ .loop = loop, .fabric = fabric };
	list_init(&capture->files);
	timer_init(&capture->service_flags, attend);
	return capture;
}

void capture_destroy(struct capture *capture)
{
	const uint64_t deadline_ns = clock_now_ns() + DRAIN_NS;

	list_for_each(file, &capture->files, struct capture_file, link)
		capture_file_close(file, deadline_ns);
	timer_cancel(&capture->loop->timers, &capture->service_flags);
	free(capture);
}

static enum capture_format choose_format(const struct fabric *fabric)
{
	for (uint32_t index = 0; index < fabric->node_count; index++) {
		const struct node *node = fabric->nodes[index];

		for (uint32_t i = 0; i < node->device_count; i++)
			if (!port_is_roce(&node->devices[i]->hca->ports[0]))
				return CAPTURE_ERF;
	}
	return CAPTURE_ETHERNET;
}

static struct capture_file *find_open(const struct capture *capture, int fd)
{
	struct stat identity;

	if (fstat(fd, &identity))
		return NULL;
	list_for_each(file, &capture->files, struct capture_file, link)
		if (!file->stopped && file->identity.st_dev == identity.st_dev &&
		    file->identity.st_ino == identity.st_ino)
			return file;
	return NULL;
}

struct capture_file *capture_hold(struct capture *capture, int fd, const char *name,
				  struct error *err)
{
	struct capture_file *file = find_open(capture, fd);

	if (file) {
		close(fd);
	} else {
		file = capture_file_open(capture->loop, &capture->service_flags, fd, name,
					 choose_format(capture->fabric), err);
		if (!file)
			return NULL;
		list_append(&capture->files, &file->link);
	}
	file->holders++;
	capture_flush(capture);
	return file;
}

void capture_release(struct capture *capture, struct capture_file *file)
{
	file->holders--;
	capture_flush(capture);
}

const struct list *capture_files(const struct capture *capture)
{
	return &capture->files;
}

bool capture_is_active(const struct capture *capture)
{
	return capture->is_active;
}

void capture_packets(struct capture *capture, const struct packet *packets, uint32_t count)
{
	struct timespec now;

	if (!capture->is_active)
		return;
	clock_gettime(CLOCK_REALTIME, &now);
	list_for_each(file, &capture->files, struct capture_file, link)
		for (uint32_t i = 0; file->holders && i < count; i++)
			capture_file_add(file, &packets[i], now);
}
