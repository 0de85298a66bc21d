/* A port shows IsSM while a program holds its issm device, which one file at a time can. */
#include "mgmt/builtin_sm.h"
#include "mgmt/sma/sma.h"
#include "net/subnet/subnet.h"
#include "uapi/readiness.h"
#include "uapi/umad/abi.h"
#include "uapi/umad/umad.h"
#include "uapi/umad/units.h"

#include <errno.h>

struct issm_file {
	struct ufile file;
	struct port *port;
	struct list link; /* in its device's claims */
	struct readiness turn;
};

static struct issm_file *issm_of(struct ufile *file)
{
	return container_of(file, struct issm_file, file);
}

static struct issm_file *holder_of(const struct device *device, const struct port *port)
{
	list_for_each(file, &device->issm_claims, struct issm_file, link)
		if (file->port == port)
			return file;
	return NULL;
}

static void set_is_sm(const struct issm_file *file, bool is_sm)
{
	struct subnet_port *port = subnet_port_of(file->file.device, file->port->number);

	if (port) {
		sma_set_is_sm(port, is_sm);
		builtin_note_claim(port->node->subnet->fabric->sm, port, is_sm);
	} else if (is_sm) {
		file->port->cap_flags |= IBV_PORT_SM;
	} else {
		file->port->cap_flags &= ~(uint32_t)IBV_PORT_SM;
	}
}

static int claim(struct ufile *ufile, struct call *call)
{
	struct issm_file *file = issm_of(ufile);
	struct umad_command command;

	if (call->in_bytes != sizeof(command) || !list_empty(&file->link))
		return -EINVAL;
	memcpy(&command, call->in, sizeof(command));

	const bool taken = holder_of(ufile->device, file->port);

	if (!taken || command.operation == ISSM_QUEUE)
		list_append(&ufile->device->issm_claims, &file->link);
	if (taken)
		return -EAGAIN;
	set_is_sm(file, true);
	return 0;
}

static int open_issm(struct ufile *ufile, uint32_t unit)
{
	struct issm_file *file = issm_of(ufile);

	file->port = umad_unit_port(ufile->node, unit, &ufile->device);
	list_init(&file->link);
	return file->port ? readiness_open(&file->turn, &ufile->our_end) : -ENXIO;
}

static int close_issm(struct ufile *ufile)
{
	struct issm_file *file = issm_of(ufile);
	const bool held = holder_of(ufile->device, file->port) == file;

	list_remove(&file->link);
	readiness_close(&file->turn);
	if (!held)
		return 0;
	set_is_sm(file, false);

	struct issm_file *next = holder_of(ufile->device, file->port);

	if (next) {
		set_is_sm(next, true);
		readiness_raise(&next->turn);
	}
	return 0;
}

const struct ufile_ops issm_ops = { .name = "issm",
				    .bytes = sizeof(struct issm_file),
				    .open = open_issm,
				    .write = claim,
				    .close = close_issm };
