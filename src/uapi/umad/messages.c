/* Turns what a program writes into requests, and what its agents get into what it reads. */
#include "proto/mad/mad.h"
#include "uapi/umad/umad_file.h"

#include <errno.h>
#include <stdlib.h>

struct upload {
	struct list link;
	uint32_t thread;
	size_t length, filled;
	uint8_t bytes[];
};

static struct mad_address address_in(const struct umad_file *file,
				     const struct ib_user_mad_hdr *header)
{
	/* As in Linux, the header's Q_Key counts for nothing. */
	struct mad_address address = { .lid = be16toh(header->lid),
				       .qpn = be32toh(header->qpn),
				       .qkey = GSI_QKEY,
				       .pkey_index = header->pkey_index,
				       .sl = header->sl,
				       .path_bits = header->path_bits,
				       .is_global = header->grh_present,
				       .grh = { .flow_label = be32toh(header->flow_label),
						.sgid_index = header->gid_index,
						.hop_limit = header->hop_limit,
						.traffic_class = header->traffic_class } };

	memcpy(address.grh.dgid.raw, header->gid, sizeof(header->gid));
	/* Such a GID only stands for a LID that the header has no room for. */
	if (file->is_opa && address.is_global && opa_gid_lid(&address.grh.dgid)) {
		address.lid = opa_gid_lid(&address.grh.dgid);
		address.is_global = false;
	} else if (file->is_opa) {
		address.lid = lid_widen(be16toh(header->lid));
	}
	return address;
}

static struct ib_user_mad_hdr header_for(const struct umad_slot *slot,
					 const struct mad_address *address, size_t mad_bytes)
{
	struct ib_user_mad_hdr header = { .id = (uint32_t)(slot - slot->file->slots),
					  .length =
						  (uint32_t)(slot->file->header_bytes + mad_bytes),
					  .qpn = htobe32(address->qpn),
					  .lid = htobe16((uint16_t)address->lid),
					  .sl = address->sl,
					  .path_bits = address->path_bits,
					  .grh_present = address->is_global,
					  .pkey_index = address->pkey_index };

	if (address->is_global) {
		header.gid_index = address->grh.sgid_index;
		header.hop_limit = address->grh.hop_limit;
		header.traffic_class = address->grh.traffic_class;
		header.flow_label = htobe32(address->grh.flow_label);
		memcpy(header.gid, address->grh.dgid.raw, sizeof(header.gid));
	} else if (slot->file->is_opa && address->lid && !lid_narrow(address->lid)) {
		const union ibv_gid gid =
			gid_from_guid(be64toh(slot->file->port->gids[0].gid.global.subnet_prefix),
				      opa_lid_guid(address->lid));

		header.grh_present = true;
		header.hop_limit = 1;
		memcpy(header.gid, gid.raw, sizeof(header.gid));
	}
	return header;
}

static void post(struct umad_file *file, const struct ib_user_mad_hdr *header, struct bytes mad)
{
	mailbox_post(&file->mailbox, (struct bytes){ (const uint8_t *)header, file->header_bytes },
		     mad);
}

static void received(void *owner, const struct mad_datagram *datagram,
		     const struct mad_request *request UNUSED)
{
	const struct umad_slot *slot = owner;
	const struct ib_user_mad_hdr header =
		header_for(slot, &datagram->sender, datagram->mad.length);

	post(slot->file, &header, datagram->mad);
}

/* The program gets its own header back, and the common header of what it sent. */
static void failed(void *owner, const struct mad_request *request, int status)
{
	const struct umad_slot *slot = owner;
	struct ib_user_mad_hdr header = header_for(slot, &request->to, 0);

	if (status != -ETIMEDOUT)
		return;
	header.status = ETIMEDOUT;
	header.timeout_ms = request->timeout_ms;
	header.retries = request->retries;
	header.length = (uint32_t)request->context;
	header.qkey = (uint32_t)(request->context >> 32);
	post(slot->file, &header, (struct bytes){ request->mad.data, MAD_HEADER_SIZE });
}

const struct mad_client umad_client = { .receive = received, .fail = failed };

int umad_send(struct umad_file *file, struct bytes written)
{
	struct ib_user_mad_hdr header = { 0 };

	if (written.length < (size_t)file->header_bytes + RMPP_HEADERS_SIZE)
		return -EINVAL;
	memcpy(&header, written.data, file->header_bytes);
	if (header.id >= UMAD_MAX_AGENTS || !file->slots[header.id].agent)
		return -EINVAL;

	const struct mad_request request = { .to = address_in(file, &header),
					     .mad = bytes_after(written, file->header_bytes),
					     .timeout_ms = header.timeout_ms,
					     .retries = header.retries,
					     .context =
						     (uint64_t)header.qkey << 32 | header.length };

	return mad_agent_send(file->slots[header.id].agent, &request);
}

static void drop_upload(struct upload *upload)
{
	list_remove(&upload->link);
	free(upload);
}

void umad_drop_uploads(struct umad_file *file)
{
	list_for_each(upload, &file->uploads, struct upload, link)
		drop_upload(upload);
}

static struct upload *find_upload(const struct umad_file *file, uint32_t thread)
{
	list_for_each(upload, &file->uploads, struct upload, link)
		if (upload->thread == thread)
			return upload;
	return NULL;
}

static struct upload *start_upload(struct umad_file *file, const struct umad_command *command)
{
	struct upload *abandoned = find_upload(file, command->thread);

	if (abandoned)
		drop_upload(abandoned);
	if (command->length > file->header_bytes + (uint64_t)MAD_MESSAGE_BYTES_MAX)
		return NULL;

	struct upload *upload = malloc(sizeof(*upload) + command->length);

	if (upload) {
		*upload = (struct upload){ .thread = command->thread, .length = command->length };
		list_append(&file->uploads, &upload->link);
	}
	return upload;
}

int umad_write_piece(struct umad_file *file, const struct umad_command *command, struct bytes piece)
{
	if (piece.length == command->length)
		return umad_send(file, piece);

	struct upload *upload =
		command->offset ? find_upload(file, command->thread) : start_upload(file, command);

	if (!upload)
		return -ENOMEM;
	if (command->offset != upload->filled || piece.length > upload->length - upload->filled)
		return -EINVAL;
	memcpy(upload->bytes + upload->filled, piece.data, piece.length);
	upload->filled += piece.length;
	if (upload->filled < upload->length)
		return 0;

	const int status = umad_send(file, (struct bytes){ upload->bytes, upload->length });

	drop_upload(upload);
	return status;
}
