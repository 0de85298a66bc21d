#include "mgmt/cma/ip_header.h"

enum {
	AT_VERSION = 0,
	AT_IP_VERSION = 1, /* in the upper four bits */
	AT_SOURCE_PORT = 2,
	AT_SOURCE = 4,
	AT_DESTINATION = 20,
};

/* IPv4 takes the last four bytes, after zeros. */
static void write_address(uint8_t *field, const union cm_address *address)
{
	const union ibv_gid gid = cm_address_gid(address);
	const size_t skipped = address->family == AF_INET ? 12 : 0;

	memcpy(field + skipped, gid.raw + skipped, sizeof(gid) - skipped);
}

static union cm_address read_address(const uint8_t *field, sa_family_t family)
{
	union ibv_gid gid;

	memcpy(&gid, field, sizeof(gid));
	return cm_address_from_gid(family, &gid);
}

void ip_header_write(uint8_t header[IP_HEADER_BYTES], const union cm_address *source,
		     const union cm_address *destination)
{
	memset(header, 0, IP_HEADER_BYTES);
	header[AT_IP_VERSION] = (source->family == AF_INET ? 4 : 6) << 4;
	memcpy(header + AT_SOURCE_PORT, &source->in.sin_port, sizeof(in_port_t));
	write_address(header + AT_SOURCE, source);
	write_address(header + AT_DESTINATION, destination);
}

bool ip_header_read(const uint8_t header[IP_HEADER_BYTES], union cm_address *source,
		    union cm_address *destination)
{
	const int version = header[AT_IP_VERSION] >> 4;
	const sa_family_t family = version == 4 ? AF_INET : AF_INET6;

	if (header[AT_VERSION] || (version != 4 && version != 6))
		return false;
	*source = read_address(header + AT_SOURCE, family);
	*destination = read_address(header + AT_DESTINATION, family);
	memcpy(&source->in.sin_port, header + AT_SOURCE_PORT, sizeof(in_port_t));
	return true;
}
