#include "proto/opa/headers.h"

#include "proto/ib/codec.h"
#include "proto/ib/headers.h"

const char *opa_header_name(enum opa_header header)
{
	static const char *const names[] = { [OPA_HEADER_NONE] = "none",
					     [OPA_HEADER_8B] = "8B",
					     [OPA_HEADER_9B] = "9B",
					     [OPA_HEADER_10B] = "10B",
					     [OPA_HEADER_16B] = "16B" };

	return names[header];
}

static const struct bypass_form {
	enum opa_l2 l2;
	const struct layout *layout;
	const struct field *length, *l4;
} forms[] = {
	[OPA_HEADER_8B] = { OPA_L2_8B, &OPA_8B_LAYOUT, &OPA_8B_LENGTH, &OPA_8B_L4 },
	[OPA_HEADER_10B] = { OPA_L2_10B, &OPA_10B_LAYOUT, &OPA_10B_LENGTH, &OPA_10B_L4 },
	[OPA_HEADER_16B] = { OPA_L2_16B, &OPA_16B_LAYOUT, &OPA_16B_LENGTH, &OPA_16B_L4 },
};

/* The permissive LID keeps its ones. */
static uint32_t lid_on_wire(enum opa_header header, uint32_t lid)
{
	if (lid < LID_WIDE_MULTICAST_FIRST || lid >= LID_WIDE_PERMISSIVE)
		return lid;
	return lid - LID_WIDE_MULTICAST_FIRST + opa_header_multicast_base(header);
}

static uint32_t lid_from_wire(enum opa_header header, uint32_t lid)
{
	const uint32_t base = opa_header_multicast_base(header);

	if (lid == opa_header_lid_mask(header))
		return LID_WIDE_PERMISSIVE;
	return lid < base ? lid : lid - base + LID_WIDE_MULTICAST_FIRST;
}

static void encode_9b(const struct network_header *network, uint32_t length, uint8_t *to)
{
	const struct writable_bytes link = { to, OPA_9B_LINK_BYTES };
	const struct writable_bytes header = { to + OPA_9B_LINK_BYTES, LRH_BYTES };

	field_set(link, OPA_9B_LINK_LT, OPA_LT_HEAD);
	field_set(link, OPA_9B_LINK_L2, OPA_L2_9B);
	field_set(link, OPA_9B_LINK_SC_TOP, network->sc >> OPA_9B_SC.width);
	field_set(header, OPA_9B_SC, network->sc);
	field_set(header, OPA_9B_SL, network->sl);
	field_set(header, OPA_9B_NEXT_HEADER,
		  network->framing == FRAMING_IB_GLOBAL ? LNH_IBA_GLOBAL : LNH_IBA_LOCAL);
	field_set(header, OPA_9B_DLID, lid_on_wire(OPA_HEADER_9B, network->dlid));
	field_set(header, OPA_9B_LENGTH, (length - OPA_9B_LINK_BYTES) / 4);
	field_set(header, OPA_9B_SLID, lid_on_wire(OPA_HEADER_9B, network->slid));
}

static enum opa_l4 l4_of(const struct packet *packet)
{
	if (packet_has_fm_header(packet))
		return OPA_L4_MANAGEMENT;
	return packet->network.framing == FRAMING_IB_GLOBAL ? OPA_L4_IB_GLOBAL : OPA_L4_IB_LOCAL;
}

static void encode_bypass(const struct packet *packet, uint32_t length, struct writable_bytes to)
{
	const struct network_header *network = &packet->network;
	const struct bypass_form *form = &forms[network->opa_header];
	const uint32_t slid = lid_on_wire(network->opa_header, network->slid);
	const uint32_t dlid = lid_on_wire(network->opa_header, network->dlid);

	field_set(to, OPA_8B_SLID, slid);
	field_set(to, *form->length, length / OPA_FLIT_BYTES);
	field_set(to, *form->l4, l4_of(packet));
	field_set(to, OPA_8B_BECN, packet->becn);
	field_set(to, OPA_8B_DLID, dlid);
	field_set(to, OPA_8B_SC, network->sc);
	field_set(to, OPA_8B_RC, network->routing_control);
	field_set(to, OPA_8B_FECN, packet->fecn);
	field_set(to, OPA_8B_L2, form->l2);
	field_set(to, OPA_8B_LT, OPA_LT_HEAD);
	if (network->opa_header == OPA_HEADER_10B) {
		field_set(to, OPA_10B_PKEY_INDEX, packet->pkey);
		field_set(to, OPA_10B_ENTROPY, network->entropy);
	} else if (network->opa_header == OPA_HEADER_16B) {
		field_set(to, OPA_16B_SLID_TOP, slid >> OPA_LOW_LID_BITS);
		field_set(to, OPA_16B_DLID_TOP, dlid >> OPA_LOW_LID_BITS);
		field_set(to, OPA_16B_PKEY, packet->pkey);
		field_set(to, OPA_16B_ENTROPY, network->entropy);
		field_set(to, OPA_16B_AGE, network->age);
	}
}

void opa_network_encode(const struct packet *packet, uint32_t length, uint8_t *to)
{
	const size_t size = opa_header_bytes(packet->network.opa_header);

	memset(to, 0, size);
	if (packet->network.opa_header == OPA_HEADER_9B)
		encode_9b(&packet->network, length, to);
	else
		encode_bypass(packet, length, (struct writable_bytes){ to, size });
}

enum opa_header opa_bypass_header_of(struct bytes from)
{
	static const enum opa_header by_l2[] = {
		[OPA_L2_8B] = OPA_HEADER_8B,
		[OPA_L2_10B] = OPA_HEADER_10B,
		[OPA_L2_16B] = OPA_HEADER_16B,
		[OPA_L2_9B] = OPA_HEADER_NONE,
	};

	return by_l2[field_get(from, OPA_8B_L2)];
}

static enum packet_error decode_9b(struct bytes from, struct network_header *network,
				   struct opa_outline *outline)
{
	const uint32_t next_header = field_get32(from, OPA_9B_NEXT_HEADER);

	*outline = (struct opa_outline){ .layout = &OPA_9B_LAYOUT,
					 .length = 4 * field_get(from, OPA_9B_LENGTH) };
	network->framing = next_header == LNH_IBA_GLOBAL ? FRAMING_IB_GLOBAL : FRAMING_IB_LOCAL;
	network->sc = field_get8(from, OPA_9B_SC);
	network->sl = field_get8(from, OPA_9B_SL);
	network->slid = lid_from_wire(OPA_HEADER_9B, field_get32(from, OPA_9B_SLID));
	network->dlid = lid_from_wire(OPA_HEADER_9B, field_get32(from, OPA_9B_DLID));
	if (field_get(from, OPA_9B_VERSION))
		return PACKET_BAD_NETWORK_VERSION;
	return next_header < LNH_IBA_LOCAL ? PACKET_FOREIGN : PACKET_OK;
}

static enum packet_error decode_bypass(struct bytes from, struct packet *packet,
				       struct opa_outline *outline)
{
	struct network_header *network = &packet->network;
	const struct bypass_form *form = &forms[network->opa_header];
	const uint32_t l4 = field_get32(from, *form->l4);
	uint32_t slid = field_get32(from, OPA_8B_SLID);
	uint32_t dlid = field_get32(from, OPA_8B_DLID);

	*outline =
		(struct opa_outline){ form->layout, OPA_FLIT_BYTES * field_get(from, *form->length),
				      l4 == OPA_L4_MANAGEMENT };
	network->framing = l4 == OPA_L4_IB_GLOBAL ? FRAMING_IB_GLOBAL : FRAMING_IB_LOCAL;
	network->sc = field_get8(from, OPA_8B_SC);
	network->routing_control = field_get8(from, OPA_8B_RC);
	packet->fecn = field_get(from, OPA_8B_FECN);
	packet->becn = field_get(from, OPA_8B_BECN);
	if (network->opa_header == OPA_HEADER_10B) {
		network->entropy = field_get16(from, OPA_10B_ENTROPY);
	} else if (network->opa_header == OPA_HEADER_16B) {
		slid |= field_get32(from, OPA_16B_SLID_TOP) << OPA_LOW_LID_BITS;
		dlid |= field_get32(from, OPA_16B_DLID_TOP) << OPA_LOW_LID_BITS;
		packet->pkey = field_get16(from, OPA_16B_PKEY);
		network->entropy = field_get16(from, OPA_16B_ENTROPY);
		network->age = field_get8(from, OPA_16B_AGE);
	}
	network->slid = lid_from_wire(network->opa_header, slid);
	network->dlid = lid_from_wire(network->opa_header, dlid);
	return l4 < OPA_L4_MANAGEMENT || l4 > OPA_L4_IB_GLOBAL ? PACKET_FOREIGN : PACKET_OK;
}

enum packet_error opa_network_decode(struct bytes from, enum opa_header header,
				     struct packet *packet, struct opa_outline *outline)
{
	*packet = (struct packet){ .network.opa_header = header };

	const enum packet_error error = header == OPA_HEADER_9B
						? decode_9b(from, &packet->network, outline)
						: decode_bypass(from, packet, outline);

	return from.length < outline->layout->size ? PACKET_CUT_NETWORK_HEADER : error;
}
