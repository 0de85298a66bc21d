/* Any file of fault rules is refused, or gives rules that the service reads the same way. */
#include "cli/command.h"
#include "fault/rule.h"
#include "fuzz/fuzz.h"

#include <assert.h>

const struct fuzz_target fuzz_target = { .short_runs = 5000, .max_bytes = 1024 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	json_t *options = json_array();

	(void)rules_read_file(fuzz_file(data, size), options, &(struct error){ 0 });
	for (size_t i = 0; i < json_array_size(options); i++) {
		const char *text = json_string_value(json_array_get(json_array_get(options, i), 1));
		struct rule rule;

		assert(rule_parse(text, &rule, NULL) == 0 && strcmp(rule.text, text) == 0);
		assert(rule.rate <= RULE_CERTAIN);
	}
	json_decref(options);
	return 0;
}
