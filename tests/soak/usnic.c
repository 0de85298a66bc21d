/* soak-usnic: an actor with a libfabric endpoint for each lane. A round is one datagram, which is
 * sent again only after an outage, so any other loss ends in a hang. */
#include "datagram_endpoint.h"
#include "message.h"

#include <unistd.h>

#define SLOTS 4
#define SLOT_BYTES (BUFFER_BYTES / SLOTS)
#define RESEND_S 0.005

static struct end {
	bool is_open, is_sending;
	uint32_t sent, received; /* one more than the latest round */
	uint32_t outages;
	double sent_at_s;
	fi_addr_t peer;
	struct endpoint *endpoint;
	uint32_t openings;
	struct endpoint endpoints[2]; /* in turn, so that a late byte shows in the idle one */
} ends[LANES];

static void post_slot(const struct endpoint *endpoint, void *slot)
{
	EQUAL(fi_recv(endpoint->ep, slot, SLOT_BYTES, endpoint->descriptor, FI_ADDR_UNSPEC, slot),
	      0);
}

static void open_end(struct end *end, struct seat *own)
{
	struct endpoint *endpoint = end->endpoint = &end->endpoints[end->openings % 2];

	if (end->openings++ >= 2)
		poison_check(&endpoint->buffers, sizeof(endpoint->buffers));
	endpoint_open(endpoint, "usnic", NULL);
	for (size_t slot = 0; slot < SLOTS; slot++)
		post_slot(endpoint, endpoint->buffers.in + slot * SLOT_BYTES);
	memcpy(own->address, &endpoint->address, sizeof(own->address));
	end->is_open = true;
	end->is_sending = false;
	end->sent = end->received = 0;
	own->stage = CREATED;
}

static void close_end(struct end *end)
{
	if (!end->is_open)
		return;
	endpoint_close(end->endpoint);
	poison(&end->endpoint->buffers, sizeof(end->endpoint->buffers));
	end->is_open = false;
}

static bool take_entry(struct fid_cq *cq, struct fi_cq_msg_entry *entry)
{
	const ssize_t status = fi_cq_read(cq, entry, 1);

	EXPECT(status == 1 || status == -FI_EAGAIN, "fi_cq_read gives %zd", status);
	return status == 1;
}

static void take_completions(struct end *end, const struct lane *lane)
{
	struct fi_cq_msg_entry entry;

	if (take_entry(end->endpoint->sent, &entry)) {
		EXPECT(end->is_sending, "a send completes twice");
		end->is_sending = false;
	}
	while (take_entry(end->endpoint->received, &entry)) {
		const struct label label = message_read(entry.op_context, (uint32_t)entry.len);

		/* A port may be used again by the lane's next life. */
		if (&board->lanes[label.lane] == lane && label.life == lane->life &&
		    label.round >= end->received)
			end->received = label.round + 1;
		poison(entry.op_context, sizeof(label));
		post_slot(end->endpoint, entry.op_context);
	}
}

static void send_if_due(struct end *end, uint32_t number, uint32_t side)
{
	struct lane *lane = &board->lanes[number];
	const bool in_barrage = lane->barrage && lane->struck_side != (int)side;

	if (end->is_sending)
		return;
	if (end->received >= end->sent)
		lane->seats[side].rounds = end->sent++;
	else if (!in_barrage &&
		 !(outage_since(end->outages) && now_s() > end->sent_at_s + RESEND_S))
		return;

	const struct label label = { number, side, lane->life, end->sent - 1, STEP_DATAGRAM, 0 };

	lane->seats[side].barrage += in_barrage;
	end->outages = board->outages;
	end->sent_at_s = now_s();
	end->is_sending = true;
	post_send(end->endpoint, end->peer, message_write(end->endpoint->buffers.out, &label));
}

static void advance(uint32_t number, uint32_t side)
{
	struct lane *lane = &board->lanes[number];
	struct seat *own = &lane->seats[side];
	const struct seat *peer = &lane->seats[!side];
	struct end *end = &ends[number];
	const enum fate fate = lane->fate;

	if (fate == VACANT)
		return;
	if (end->is_open)
		take_completions(end, lane);
	if (own->stage == STRUCK)
		poison_check(&end->endpoint->buffers, sizeof(end->endpoint->buffers));
	if (fate == DEAD) {
		if (end->is_open && end->is_sending)
			return;
		close_end(end);
		lane->fate = VACANT;
	} else if (own->stage == ABSENT) {
		open_end(end, own);
	} else if (own->stage == CREATED && peer->stage != ABSENT) {
		struct sockaddr_in address;

		memcpy(&address, peer->address, sizeof(address));
		end->peer = endpoint_meet(end->endpoint, &address);
		own->stage = CONNECTED;
	} else if (own->stage == CONNECTED && lane->blow && lane->struck_side == (int)side) {
		close_end(end);
		own->stage = STRUCK;
	} else if (own->stage == CONNECTED) {
		send_if_due(end, number, side);
	}
}

static void use_numbers(void)
{
	static struct endpoint endpoint;

	endpoint_open(&endpoint, "usnic", NULL);
	endpoint_close(&endpoint);
}

/* The provider lists the devices once in each process, and leaves out one whose link is down. */
static void find_device(char **argv)
{
	const uint32_t outages = board->outages;
	struct fi_info *info = find_provider("usnic", NULL);

	if (!info) {
		EXPECT(outage_since(outages), "there is no usNIC, though its link is up");
		NEED(!execv(argv[0], argv));
	}
	fi_freeinfo(info);
}

int main(int argc, char **argv)
{
	const int actor = board_join(argc, argv, use_numbers);

	find_device(argv);
	for (;; usleep(200)) {
		fork_if_asked(actor, ends, sizeof(ends));
		errand_take(&board->actors[actor].audit);
		for (int number = 0; number < LANES; number++)
			if (side_of(actor, number) >= 0)
				advance((uint32_t)number, (uint32_t)side_of(actor, number));
	}
}
