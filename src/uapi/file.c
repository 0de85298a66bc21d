#include "uapi/file.h"

#include "uapi/netlink/netlink.h"
#include "uapi/ucma/ucma.h"
#include "uapi/umad/umad.h"
#include "uapi/uverbs/uverbs.h"

#include <errno.h>
#include <stdlib.h>

static const struct ufile_ops *const kinds[] = { &uverbs_ops, &netlink_ops, &ucma_ops, &umad_ops,
						 &issm_ops };

int ufile_open(struct node *node, const char *name, uint32_t id, struct ufile **opened)
{
	const size_t length = strcspn(name, "0123456789");

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (strlen(kinds[i]->name) != length || strncmp(kinds[i]->name, name, length) != 0)
			continue;

		struct ufile *file = calloc(1, kinds[i]->bytes);

		if (!file)
			return -ENOMEM;
		*file = (struct ufile){ .ops = kinds[i], .node = node, .id = id };

		const int fd = file->ops->open(file, (uint32_t)strtoul(name + length, NULL, 10));

		if (fd < 0)
			free(file);
		else
			*opened = file;
		return fd;
	}
	return -ENXIO;
}

int ufile_close(struct ufile *file)
{
	const int status = file->ops->close(file);

	if (!status)
		free(file);
	return status;
}
