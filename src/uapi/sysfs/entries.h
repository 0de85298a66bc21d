/* uapi/sysfs/entries.h: which files a node's tree has, and what each one says. */
#pragma once

#include "net/fabric.h"
#include "providers/driver.h"
#include "uapi/properties.h"

/* A page, as in Linux, and the end of the string. */
#define SYSFS_TEXT_MAX (4096 + 1)

/* What a file describes. Fields narrower than its group's scope are unset. */
struct sysfs_subject {
	const struct node *node;
	const struct device *device;
	uint32_t device_index;
	const struct port *port;
	const struct driver_file *driver_file;
	uint16_t link;	 /* of a network interface */
	uint32_t row;	 /* of a table */
	uint8_t variant; /* the table's */
};

struct sysfs_text {
	size_t length;
	char data[SYSFS_TEXT_MAX];
};

/* Appends `pattern`, with variables such as {device}, {slot} and {port} filled in. */
void sysfs_expand(const struct sysfs_subject *subject, const char *pattern, struct sysfs_text *out);

/* Appends as much as fits. */
void sysfs_print(struct sysfs_text *out, const char *format, ...) PRINTF_LIKE(2, 3);
void sysfs_append(struct sysfs_text *out, const void *bytes, size_t count);
void sysfs_print_guid(struct sysfs_text *out, uint64_t guid);

enum sysfs_kind {
	SYSFS_FILE,
	SYSFS_LINK,
	SYSFS_DEVICE,
	SYSFS_TABLE, /* a directory of files named 0, 1, 2 and so on, or after `counters` */
	SYSFS_BINARY,
	SYSFS_SETTING, /* a file of a table that has `store` */
};

/* `name` and `text` are patterns for sysfs_expand. The content is `text`, or else from `show`. */
struct sysfs_entry {
	const char *name;
	enum sysfs_kind kind;
	const char *text;
	void (*show)(const struct sysfs_subject *subject, struct sysfs_text *out);
	uint32_t (*rows)(const struct port *port);
	/* In place of `show` and `rows`. */
	const struct counter_set *(*counters)(const struct device *device);
	/* A table may have these too. */
	uint8_t variant; /* tells apart those that share their functions */
	const char *(*row_name)(const struct sysfs_subject *subject);
	/* Takes a line that a program has written. Returns 0 or -errno. */
	int (*store)(const struct sysfs_subject *subject, const char *text, struct error *err);
};

enum sysfs_scope {
	SYSFS_PER_NODE,
	SYSFS_PER_DEVICE,
	SYSFS_PER_PHYSICAL_FUNCTION, /* of an adapter that can have virtual ones */
	SYSFS_PER_VIRTUAL_FUNCTION,
	SYSFS_PER_DRIVER_FILE, /* of each device */
	SYSFS_PER_PORT,
	SYSFS_PER_INTERFACE,
	SYSFS_PER_ROCE_INTERFACE,
};

/* Only the files of ports and of congestion control change while a fabric runs. */
struct sysfs_group {
	enum sysfs_scope scope;
	const char *directory;		   /* a pattern */
	const struct sysfs_entry *entries; /* up to one with no name */
};

/* The list ends with a group that has no directory. */
extern const struct sysfs_group sysfs_groups[];

/* Appends a file's content or a link's target. */
void sysfs_show(const struct sysfs_subject *subject, const struct sysfs_entry *entry,
		struct sysfs_text *out);

/* Finds the entry with `store` that `path` names, and fills in its subject. NULL if there is none.
 */
const struct sysfs_entry *sysfs_find_setting(const struct node *node, const char *path,
					     struct sysfs_subject *subject);

extern const struct sysfs_entry sysfs_ecn_entries[];

/* The files of the PCI bus and of its functions, which `sysfs_groups` places in the tree. */
extern const struct sysfs_entry sysfs_bus_entries[], sysfs_pci_entries[],
	sysfs_physical_function_entries[];
