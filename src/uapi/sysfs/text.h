/* uapi/sysfs/text.h: the text of a file or a path, with the variables of its subject filled in. */
#pragma once

#include "net/fabric.h"

/* Holds a mask of 8,192 processors. */
#define SYSFS_TEXT_MAX 2560

/* What a file describes. Fields narrower than its group's scope are unset. */
struct sysfs_subject {
	const struct node *node;
	const struct device *device;
	uint32_t device_index;
	const struct port *port;
	uint16_t link; /* of a network interface */
	uint32_t row;  /* of a table */
};

struct sysfs_text {
	size_t length;
	char data[SYSFS_TEXT_MAX];
};

/* Appends `pattern`, with variables such as {device}, {slot} and {port} filled in. */
void sysfs_expand(const struct sysfs_subject *subject, const char *pattern, struct sysfs_text *out);

/* Appends as much as fits. */
void sysfs_print(struct sysfs_text *out, const char *format, ...) PRINTF_LIKE(2, 3);
void sysfs_print_guid(struct sysfs_text *out, uint64_t guid);
