/* uapi/sysfs/entries.h: which files a node's tree has, and what each one says. No I/O. */
#pragma once

#include "uapi/counter_names.h"
#include "uapi/sysfs/text.h"

enum sysfs_kind {
	SYSFS_FILE,
	SYSFS_LINK,
	SYSFS_DEVICE,
	SYSFS_TABLE,  /* a directory of files named 0, 1, 2 and so on, or after `counters` */
	SYSFS_RECORD, /* bytes for the preloaded library */
};

/* `name` and `text` are patterns for sysfs_expand. The content is `text`, or else from `show`. */
struct sysfs_entry {
	const char *name;
	enum sysfs_kind kind;
	const char *text;
	void (*show)(const struct sysfs_subject *subject, struct sysfs_text *out);
	uint32_t (*rows)(const struct port *port);
	const struct counter_set *counters; /* in place of `show` and `rows` */
};

enum sysfs_scope {
	SYSFS_PER_NODE,
	SYSFS_PER_DEVICE,
	SYSFS_PER_PHYSICAL_FUNCTION, /* of an adapter that can have virtual ones */
	SYSFS_PER_VIRTUAL_FUNCTION,
	SYSFS_PER_USNIC, /* a device of that kind */
	SYSFS_PER_PORT,
	SYSFS_PER_INTERFACE,
};

/* Only the files of ports change while a fabric runs. */
struct sysfs_group {
	enum sysfs_scope scope;
	const char *directory;		   /* a pattern */
	const struct sysfs_entry *entries; /* up to one with no name */
};

/* Up to one with no directory. */
extern const struct sysfs_group sysfs_groups[];

/* Appends a file's content or a link's target. */
void sysfs_show(const struct sysfs_subject *subject, const struct sysfs_entry *entry,
		struct sysfs_text *out);
