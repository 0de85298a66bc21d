#include "fuzz/taps.h"

#include "fuzz/umad_user.h"
#include "mgmt/mad/layer.h"

#define TAPS_MAX 8

static uint8_t until_damage;
static struct mad_registration tapped[TAPS_MAX];

void aim_tap(void)
{
	until_damage = take8();
}

bool tap_is_due(void)
{
	if (!until_damage || --until_damage)
		return false;
	aim_tap();
	return true;
}

/* What the layer has chosen the agent by stays as it is. */
static void receive_tapped(void *owner, const struct mad_datagram *datagram,
			   const struct mad_request *request)
{
	const struct mad_registration *agent = owner;
	struct mad_datagram damaged = *datagram;
	struct mad mad;

	if (datagram->mad.length <= OPA_MAD_SIZE && tap_is_due()) {
		mad = (struct mad){ .length = datagram->mad.length };
		damaged.mad.data = memcpy(mad.data, datagram->mad.data, mad.length);
		if (take_rarely())
			return;
		if (take_rarely())
			tamper(mad.data + MAD_STATUS.offset / 8, MAD_HEADER_SIZE);
		tamper(mad_attribute(&mad).data, mad_attribute(&mad).length);
		memset(mad.data + mad.length, 0, MAD_SIZE);
	}
	agent->client->receive(agent->owner, &damaged, request);
}

static void fail_tapped(void *owner, const struct mad_request *request, int status)
{
	const struct mad_registration *agent = owner;

	if (agent->client->fail)
		agent->client->fail(agent->owner, request, status);
}

void tap_builtin_agents(void)
{
	static const struct mad_client tap = { receive_tapped, fail_tapped };
	const struct pool *agents = &mad_layer_of(site.fabric)->agents;

	for (uint32_t i = 0; i < MIN(agents->capacity, TAPS_MAX); i++) {
		struct mad_agent *agent = agents->objects[i];

		if (!agent || agent->registration.client == &tap)
			continue;
		tapped[i] = agent->registration;
		agent->registration.client = &tap;
		agent->registration.owner = &tapped[i];
	}
}

void taps_reset(void)
{
	until_damage = 0;
}
