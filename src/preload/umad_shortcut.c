#include "preload/umad_shortcut.h"

#include "base/sys.h"
#include "proto/mad/directed.h"
#include "proto/mad/mad.h"
#include "proto/mad/smp.h"

#include <endian.h>
#include <stdatomic.h>

#define TRANSACTION_SLOTS 256

struct shortcut {
	_Atomic uint32_t agents, subnet_agents;
	_Atomic uint16_t header_bytes, pkey_count, datagram_bytes;
	_Atomic uint8_t port;
	/* The highest transaction ID so far, among those with the same low bits. A request with a
	 * higher one repeats none that is under way, even if threads send a little out of order. */
	_Atomic uint32_t highest[UMAD_MAX_AGENTS][TRANSACTION_SLOTS];
};

struct shortcut *shortcut_create(void)
{
	struct shortcut *shortcut = sys_mmap(NULL, sizeof(*shortcut), PROT_READ | PROT_WRITE,
					     MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (shortcut == MAP_FAILED)
		return NULL;
	shortcut->header_bytes = sizeof(struct ib_user_mad_hdr_old);
	return shortcut;
}

void shortcut_destroy(struct shortcut *shortcut)
{
	if (shortcut)
		sys_munmap(shortcut, sizeof(*shortcut));
}

void shortcut_set_terms(struct shortcut *shortcut, const struct umad_terms *terms)
{
	shortcut->header_bytes = terms->header_bytes;
	shortcut->pkey_count = terms->pkey_count;
	shortcut->datagram_bytes = terms->datagram_bytes;
	shortcut->port = terms->port;
	shortcut->subnet_agents = terms->subnet_agents;
	shortcut->agents = terms->needs_grh ? 0 : terms->agents;
}

size_t shortcut_header_bytes(const struct shortcut *shortcut)
{
	return shortcut->header_bytes;
}

size_t shortcut_record_bytes(const struct shortcut *shortcut)
{
	return (size_t)shortcut->header_bytes + shortcut->datagram_bytes;
}

static bool is_new_transaction(struct shortcut *shortcut, uint32_t agent, struct bytes mad)
{
	const uint32_t id = (uint32_t)field_get(mad, MAD_TRANSACTION_ID);
	_Atomic uint32_t *highest = &shortcut->highest[agent][id % TRANSACTION_SLOTS];
	uint32_t seen = atomic_load(highest);

	while (id > seen)
		if (atomic_compare_exchange_weak(highest, &seen, id))
			return true;
	return false;
}

/* A request that is directed all the way, and leaves by this port. */
static bool is_plain_route(const struct shortcut *shortcut, struct bytes mad)
{
	const struct bytes path = field_bytes(mad, DIRECTED_INITIAL_PATH);
	const uint8_t hops = field_get8(mad, DIRECTED_HOP_COUNT);

	return hops < path.length && !field_get8(mad, DIRECTED_RETURNING) &&
	       !field_get8(mad, DIRECTED_HOP_POINTER) &&
	       field_get16(mad, DIRECTED_SLID) == DIRECTED_PERMISSIVE_LID &&
	       field_get16(mad, DIRECTED_DLID) == DIRECTED_PERMISSIVE_LID &&
	       (!hops || path.data[1] == shortcut->port);
}

bool shortcut_admits(struct shortcut *shortcut, struct bytes written)
{
	const struct bytes mad = bytes_after(written, shortcut->header_bytes);
	struct ib_user_mad_hdr header = { 0 };

	if (mad.length < MAD_HEADER_SIZE)
		return false;
	memcpy(&header, written.data, written.length - mad.length);
	if (header.id >= UMAD_MAX_AGENTS || !(shortcut->agents >> header.id & 1))
		return false;

	const uint8_t class = field_get8(mad, MAD_CLASS);
	const bool is_subnet = mad_class_is_subnet(class);
	const bool is_response = field_get8(mad, MAD_METHOD) & MAD_METHOD_RESPONSE_BIT;

	if (is_response ? header.timeout_ms : !is_new_transaction(shortcut, header.id, mad))
		return false;
	if (mad.length != MAD_SIZE || mad_is_opa(mad) || header.grh_present ||
	    header.sl >= SMP_SERVICE_LEVELS || header.pkey_index >= shortcut->pkey_count ||
	    is_subnet != (shortcut->subnet_agents >> header.id & 1))
		return false;
	if (class == MAD_CLASS_SUBNET_DIRECTED)
		return is_plain_route(shortcut, mad);
	return header.lid && !rmpp_is_active(mad);
}
