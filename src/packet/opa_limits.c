#include "packet/opa_limits.h"

#include "packet/codec.h"

static const struct {
	const char *name, *bad_lid, *too_long;
} texts[] = {
	[OPA_HEADER_NONE] = { .name = "none" },
	[OPA_HEADER_8B] = { "8B", "an 8B header holds only unicast LIDs below 0xf0000",
			    "an 8B packet holds at most 1016 bytes" },
	[OPA_HEADER_9B] = { "9B", "a 9B header holds only unicast LIDs below 0xc000",
			    "a 9B packet holds at most 16381 bytes" },
	[OPA_HEADER_10B] = { "10B", "a 10B header holds only unicast LIDs below 0xf0000",
			     "a 10B packet holds at most 16376 bytes" },
	[OPA_HEADER_16B] = { "16B", "a 16B header holds only unicast LIDs below 0xf00000",
			     "a 16B packet holds at most 16376 bytes" },
};

const char *opa_header_name(enum opa_header header)
{
	return texts[header].name;
}

const char *opa_misfit(const struct packet *packet)
{
	const struct network_header *network = &packet->network;
	const enum opa_header header = network->opa_header;

	if (!opa_header_fits_lid(header, network->slid) ||
	    !opa_header_fits_lid(header, network->dlid))
		return texts[header].bad_lid;
	return packet_bytes(packet) > opa_header_bytes_max(header) ? texts[header].too_long : NULL;
}
