/* net/gid_table.h: fills a RoCE port's GID table, and changes it while programs run. */
#pragma once

#include "net/fabric.h"

/* How long a table must be for its first contents. */
uint32_t gid_layout_entries(const struct gid_layout *layout);

/* The first contents, as the fabric's layout has them. */
void gid_table_fill(struct node *node, struct port *port);

/* Takes the first slot that is empty and that nothing still uses. Returns it, or -ENOSPC. */
int gid_table_add(struct device *device, struct port *port, const struct gid_entry *entry);
/* Queue pairs and address handles that use the entry stay, but reach nobody. */
void gid_table_delete(struct device *device, struct port *port, uint32_t index);

/* The name of the network interface that an entry of the port belongs to. */
void gid_interface_name(const struct node *node, const struct port *port,
			const struct gid_entry *entry, char name[IF_NAMESIZE]);
