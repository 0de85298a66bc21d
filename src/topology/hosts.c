/* topology/hosts.c: which adapters sit in one host. A subnet does not know, but Linux writes the
 * host's name and the device's into each description. */
#include "topology/topology.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#define SEPARATORS " \t:/"
#define DIGITS "0123456789"

struct member {
	uint32_t node;
	char host[DESCRIPTION_BYTES + 1], device[DESCRIPTION_BYTES + 1];
};

/* "HCA-2", or a kernel's name such as "mlx5_0", "hfi1_0", "qib0" or "ibp12s0". A vendor's default
 * description, such as "MT4129 ConnectX7 Mellanox Technologies", has no such word. */
static bool is_device_word(const char *word)
{
	if (strncasecmp(word, "HCA-", strlen("HCA-")) == 0)
		return isdigit((unsigned char)word[strlen("HCA-")]);
	return islower((unsigned char)word[0]) && islower((unsigned char)word[1]) &&
	       strpbrk(word, DIGITS);
}

/* False unless the description is a host's name, with a device's somewhere after it. */
static bool read_member(const struct topology *topology, uint32_t node, struct member *member)
{
	char *rest;

	if (topology->nodes[node].kind != NODE_ADAPTER)
		return false;
	member->node = node;
	memcpy(member->host, topology->nodes[node].description, sizeof(member->host));
	if (strtok_r(member->host, SEPARATORS, &rest) != member->host)
		return false;
	for (const char *word; (word = strtok_r(NULL, SEPARATORS, &rest));) {
		if (is_device_word(word)) {
			memcpy(member->device, word, strlen(word) + 1);
			return true;
		}
	}
	return false;
}

bool topology_read_host(const struct topology *topology, uint32_t node,
			char host[DESCRIPTION_BYTES + 1], char device[DESCRIPTION_BYTES + 1])
{
	struct member member;

	if (!read_member(topology, node, &member))
		return false;
	memcpy(host, member.host, strlen(member.host) + 1);
	memcpy(device, member.device, strlen(member.device) + 1);
	return true;
}

static int by_host_and_device(const void *left, const void *right)
{
	const struct member *a = left, *b = right;

	return strcmp(a->host, b->host) ?: strverscmp(a->device, b->device);
}

bool topology_join_host(struct topology *topology, uint32_t host, uint32_t adapter,
			const char *host_name)
{
	struct topology_node *last = &topology->nodes[host];

	if (!last->host_name && !(last->host_name = strdup(host_name)))
		return false;
	while (last->next_in_host != NO_NODE)
		last = &topology->nodes[last->next_in_host];
	last->next_in_host = adapter;
	topology->nodes[adapter].host = host;
	return true;
}

/* A device that comes twice shows that several servers have one name, such as "localhost". */
static bool is_one_server(const struct member *members, size_t count)
{
	for (size_t i = 1; i < count; i++)
		if (strcmp(members[i - 1].device, members[i].device) == 0)
			return false;
	return true;
}

/* Adapters that the host has no room for stay nodes of their own. */
static bool make_host(struct topology *topology, const struct member *members, size_t count)
{
	uint32_t ports = topology->nodes[members->node].port_count;

	for (size_t i = 1; i < count; i++) {
		ports += topology->nodes[members[i].node].port_count;
		if (ports <= HOST_MAX_PORTS &&
		    !topology_join_host(topology, members->node, members[i].node, members->host))
			return false;
	}
	return true;
}

int topology_find_hosts(struct topology *topology, struct error *err)
{
	struct member *members = calloc(topology->node_count + 1, sizeof(*members));
	bool has_memory = members;
	size_t count = 0;

	for (uint32_t node = 0; has_memory && node < topology->node_count; node++)
		count += read_member(topology, node, &members[count]);
	if (count)
		qsort(members, count, sizeof(*members), by_host_and_device);
	for (size_t first = 0, end = 0; has_memory && first < count; first = end) {
		while (end < count && strcmp(members[end].host, members[first].host) == 0)
			end++;
		if (is_one_server(&members[first], end - first))
			has_memory = make_host(topology, &members[first], end - first);
	}
	free(members);
	return has_memory ? 0
			  : fail(err, ENOMEM,
				 "out of memory for the topology; make the fabric smaller");
}

/* What follows a domain, such as a port or the rest of a list, is no part of it. */
static bool is_domain(const char *text)
{
	if (text[0] != '.' || !isalpha((unsigned char)text[1]))
		return false;
	while (isalnum((unsigned char)*text) || (*text && strchr(".-_", *text)))
		text++;
	return !*text;
}

bool host_names_agree(const char *left, const char *right)
{
	const size_t left_length = strlen(left), right_length = strlen(right);
	const size_t length = MIN(left_length, right_length);
	const char *rest = (left_length > right_length ? left : right) + length;

	return length && strncasecmp(left, right, length) == 0 && (!*rest || is_domain(rest));
}

bool topology_is_host_name(const struct topology *topology, uint32_t node, const char *text)
{
	const char *name = topology->nodes[topology->nodes[node].host].host_name;

	return name && host_names_agree(name, text);
}

bool topology_is_device_name(const struct topology *topology, uint32_t node, const char *text)
{
	struct member member;

	return read_member(topology, node, &member) && strcmp(member.device, text) == 0;
}

/* Only a managed switch's software writes "MF0;", as in "MF0;edge:SX6036G/GW". */
bool topology_is_internal(const struct topology *topology, uint32_t node)
{
	const struct topology_node *facts = &topology->nodes[node];

	if (facts->kind == NODE_SWITCH)
		return false;
	if (strstr(facts->description, "Aggregation Node") ||
	    has_prefix(facts->description, "MF0;"))
		return true;

	const uint32_t peer = facts->kind == NODE_ROUTER && facts->port_count
				      ? topology_port(topology, node, 1)->peer_node
				      : NO_NODE;

	return peer != NO_NODE && facts->system_guid && topology->nodes[peer].kind == NODE_SWITCH &&
	       topology->nodes[peer].system_guid == facts->system_guid;
}
