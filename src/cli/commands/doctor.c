/* cli/commands/doctor.c: reports whether this machine can run verbfab, and what to mend. */
#include "cli/doctor/checks.h"
#include "cli/output.h"

#include <stdio.h>
#include <stdlib.h>

static const struct {
	const char *name;
	void (*run)(struct finding *finding);
	bool is_needed; /* else a fault is only a warning */
} checks[] = {
	{ "installation", check_installation, true },
	{ "rdma_core", check_rdma_core, false },
	{ "provider", check_provider, true },
	{ "proc_mem", check_own_memory, true },
	{ "process_vm", check_vm_calls, false },
	{ "rseq", check_sequences, false },
	{ "descriptors", check_descriptors, false },
	{ "file_size", check_file_size, true },
	{ "address_space", check_address_space, true },
	{ "runtime_directory", check_runtime_directory, true },
	{ "wire_port", check_wire_port, false },
};

static void print_text(json_t *result)
{
	size_t index;
	json_t *row;

	json_array_foreach(json_object_get(result, "checks"), index, row) {
		printf("%-8s %-18s %s\n", output_text(row, "status"), output_text(row, "name"),
		       output_text(row, "finding"));
		if (json_is_string(json_object_get(row, "remedy")))
			printf("%-27s remedy: %s\n", "", output_text(row, "remedy"));
	}
}

static int examine(const struct arguments *arguments, struct error *err UNUSED)
{
	json_t *rows = json_array();
	bool is_ok = true;

	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		const char *fault = checks[i].is_needed ? "failed" : "warning";
		struct finding finding;

		checks[i].run(&finding);
		if (finding.remedy && checks[i].is_needed)
			is_ok = false;
		json_array_append_new(rows,
				      json_pack("{ss ss ss ss?}", "name", checks[i].name, "status",
						finding.remedy ? fault : "ok", "finding",
						finding.text, "remedy", finding.remedy));
	}
	output_print(arguments, json_pack("{sb so}", "ok", is_ok, "checks", rows), print_text);
	return is_ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_doctor = {
	.name = "doctor",
	.usage = "[--json]",
	.summary = "Check that this machine can run verbfab, and give the remedy for each fault.",
	.example = "verbfab doctor --json",
	.takes = TAKES_JSON,
	.run = examine,
};
