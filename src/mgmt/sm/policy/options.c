#include "mgmt/sm/policy/options.h"

#include "mgmt/sm/policy/partition_file.h"
#include "mgmt/sm/policy/partition_groups.h"
#include "mgmt/sm/policy/settings.h"

#include <stdio.h>
#include <stdlib.h>

#define OPTION_ROW(id, name, argument, key, help) [id] = { name, argument, key },

static const struct policy_option {
	const char *name, *argument, *key;
} option_table[POLICY_OPTIONS] = { POLICY_OPTION_ROWS(OPTION_ROW) };

bool policy_option_is_file(enum policy_option_id id)
{
	const char *argument = option_table[id].argument;

	return argument && strcmp(argument, POLICY_FILE_ARGUMENT) == 0;
}

enum policy_option_id policy_option_find(const char *name)
{
	enum policy_option_id id = 0;

	while (id < POLICY_OPTIONS && strcmp(option_table[id].name, name) != 0)
		id++;
	return id;
}

static int read_file(struct policy_config *config, struct sm_options *manager,
		     enum policy_option_id id, struct policy_source source)
{
	source.path = manager->policy.given[id];

	int status = source_load(&source);

	if (status)
		return status;
	status = id == POLICY_PARTITIONS ? partition_file_read(config, &source)
					 : settings_read(config, manager, &source);
	text_release(&source.text);
	return status;
}

int policy_config_load(struct policy_config *config, struct sm_options *manager, bool warn,
		       struct error *err)
{
	const char *const *given = manager->policy.given;
	const struct policy_source source = { .warn = warn, .err = err };

	*config = (struct policy_config){ .enforces_inbound = true,
					  .enforces_outbound = true,
					  .adaptive_routing =
						  given[POLICY_ADAPTIVE_ROUTING] != NULL };

	int status = given[POLICY_PARTITIONS] ? 0 : partition_file_assume(config, err);

	/* The options file comes first: partitions depend on it, and numbers override it. */
	for (enum policy_option_id id = 0; !status && id < POLICY_OPTIONS; id++) {
		const struct policy_option *option = &option_table[id];
		char what[32];

		if (!given[id] || !option->argument)
			continue;
		(void)snprintf(what, sizeof(what), "--%s", option->name);
		status = policy_option_is_file(id)
				 ? read_file(config, manager, id, source)
				 : settings_set_number(config, manager, &source, option->key, what,
						       given[id]);
	}
	if (status)
		policy_config_release(config);
	return status;
}

void policy_config_release(struct policy_config *config)
{
	for (size_t i = 0; i < config->partition_count; i++)
		free(config->partitions[i].members);
	free(config->partitions);
	groups_release(config);
}

int policy_options_check(const struct policy_options *options, struct error *err)
{
	struct sm_options manager = { .policy = *options };
	struct policy_config config;
	const int status = policy_config_load(&config, &manager, true, err);

	if (!status)
		policy_config_release(&config);
	return status;
}
