#include "uapi/sysfs/text.h"

#include "net/interface.h"
#include "uapi/sysfs/names.h"
#include "uapi/umad/units.h"

#include <stdarg.h>
#include <stdio.h>

#define FUNCTIONS_PER_SLOT 8

void sysfs_print(struct sysfs_text *out, const char *format, ...)
{
	size_t room = sizeof(out->data) - out->length;
	va_list arguments;

	va_start(arguments, format);
	int length = vsnprintf(out->data + out->length, room, format, arguments);
	va_end(arguments);
	if (length > 0)
		out->length += MIN((size_t)length, room - 1);
}

void sysfs_print_guid(struct sysfs_text *out, uint64_t guid)
{
	sysfs_print(out, "%04x:%04x:%04x:%04x", (uint16_t)(guid >> 48), (uint16_t)(guid >> 32),
		    (uint16_t)(guid >> 16), (uint16_t)guid);
}

static uint32_t unit_of(const struct sysfs_subject *subject)
{
	return umad_unit(subject->node, subject->device_index, subject->port);
}

/* Of one function of the subject's adapter. Those past the eighth run on into the next slot. */
static void print_slot(const struct sysfs_subject *subject, uint32_t function,
		       struct sysfs_text *out)
{
	const uint32_t virtual_count = subject->device->identity.function.virtual_count;
	const uint32_t adapter = subject->device_index / (virtual_count + 1);
	const uint32_t first_slot = 1 + adapter * (virtual_count / FUNCTIONS_PER_SLOT + 1);

	sysfs_print(out, PCI_BUS ":%02x.%u", first_slot + function / FUNCTIONS_PER_SLOT,
		    function % FUNCTIONS_PER_SLOT);
}

static void print_variable(const struct sysfs_subject *subject, const char *name,
			   struct sysfs_text *out)
{
	if (has_prefix(name, "{device}"))
		sysfs_print(out, "%s", subject->device->identity.name);
	else if (has_prefix(name, "{verbs}"))
		sysfs_print(out, "uverbs%u", subject->device_index);
	else if (has_prefix(name, "{minor}"))
		sysfs_print(out, "%u", UVERBS_FIRST_MINOR + subject->device_index);
	else if (has_prefix(name, "{slot}"))
		print_slot(subject, subject->device->identity.function.number, out);
	else if (has_prefix(name, "{physical_slot}"))
		print_slot(subject, 0, out);
	else if (has_prefix(name, "{virtual_from_0}"))
		sysfs_print(out, "%d", subject->device->identity.function.number - 1);
	else if (has_prefix(name, "{port}"))
		sysfs_print(out, "%u", subject->port->number);
	else if (has_prefix(name, "{unit}"))
		sysfs_print(out, "%u", unit_of(subject));
	else if (has_prefix(name, "{umad_minor}"))
		sysfs_print(out, "%u", UMAD_FIRST_MINOR + unit_of(subject));
	else if (has_prefix(name, "{issm_minor}"))
		sysfs_print(out, "%u", ISSM_FIRST_MINOR + unit_of(subject));
	else if (has_prefix(name, "{interface}"))
		sysfs_print(out, "%s", netdev_name(subject->link, (char[IF_NAMESIZE]){ 0 }));
	else if (has_prefix(name, "{port_from_0}"))
		sysfs_print(out, "%d", subject->port->number - 1);
	else if (has_prefix(name, "{parent}"))
		sysfs_print(
			out, "%s",
			subject->device_index
				? netdev_name(netdev_link(subject->device->hca->ports[0].rail, 0),
					      (char[IF_NAMESIZE]){ 0 })
				: subject->node->interface);
}

void sysfs_expand(const struct sysfs_subject *subject, const char *pattern, struct sysfs_text *out)
{
	for (const char *brace; (brace = strchr(pattern, '{')); pattern = strchr(brace, '}') + 1) {
		sysfs_print(out, "%.*s", (int)(brace - pattern), pattern);
		print_variable(subject, brace, out);
	}
	sysfs_print(out, "%s", pattern);
}
