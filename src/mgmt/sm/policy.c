#include "mgmt/sm/policy/state.h"

#include <stdlib.h>

int policy_create(struct sm *sm, struct error *err)
{
	struct sm_policy *policy = calloc(1, sizeof(*policy));

	if (!policy)
		return sm_out_of_memory(err);

	const int status = policy_config_load(&policy->config, &sm->options, false, err);

	if (status) {
		free(policy);
		return status;
	}
	sm->policy = policy;
	sm->m_key = policy->config.m_key;
	return 0;
}

void policy_destroy(struct sm *sm)
{
	struct sm_policy *policy = sm->policy;

	if (!policy)
		return;
	free(policy->plan);
	written_release(&policy->group_blocks);
	written_release(&policy->random_blocks);
	for (uint32_t i = 0; i < policy->pkey_table_count; i++)
		free(policy->pkeys[i].keys);
	free(policy->pkeys);
	policy_config_release(&policy->config);
	free(policy);
	sm->policy = NULL;
}

const struct policy_group *policy_groups(const struct sm *sm, size_t *count)
{
	*count = sm->policy->config.group_count;
	return sm->policy->config.groups;
}

uint8_t policy_partition_sl(const struct sm *sm, uint16_t pkey)
{
	const struct policy_config *config = &sm->policy->config;

	for (size_t i = 0; i < config->partition_count; i++)
		if (config->partitions[i].pkey == (pkey & ~POLICY_FULL_MEMBER))
			return config->partitions[i].sl;
	return 0;
}

uint16_t policy_port_pkey(const struct sm *sm, struct port_ref port, uint16_t pkey)
{
	size_t count;
	const uint16_t *keys = policy_pkey_table(sm, port, &count);
	uint16_t found = 0;

	for (size_t i = 0; i < count; i++)
		if (((keys[i] ^ pkey) & ~POLICY_FULL_MEMBER) == 0)
			found |= keys[i];
	return found & ~POLICY_FULL_MEMBER ? found : 0;
}

uint16_t policy_shared_pkey(const struct sm *sm, struct port_ref a, struct port_ref b)
{
	size_t count;
	const uint16_t *keys = policy_pkey_table(sm, a, &count);

	for (size_t i = 0; i < count; i++) {
		const uint16_t other = keys[i] ? policy_port_pkey(sm, b, keys[i]) : 0;

		if (other && (keys[i] | other) & POLICY_FULL_MEMBER)
			return keys[i] | other;
	}
	return 0;
}

void policy_port_settings(const struct sm *sm, struct port_ref port, struct writable_bytes info)
{
	const struct policy_config *config = &sm->policy->config;

	if (model_is_end_port(&sm->model, port)) {
		field_set(info, PORT_INFO_M_KEY, config->m_key);
		field_set(info, PORT_INFO_M_KEY_LEVEL, config->m_key_level);
		field_set(info, PORT_INFO_M_KEY_LEASE, config->m_key_lease_s);
	}
	pkeys_port_settings(sm, port, info);
	qos_port_settings(sm, port, info);
}
