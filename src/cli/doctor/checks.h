/* cli/doctor/checks.h: tries each thing that verbfab needs of a machine. */
#pragma once

#include "base/error.h"

struct finding {
	char text[512];
	const char *remedy; /* NULL if all is well */
};

void finding_set(struct finding *finding, const char *remedy, const char *format, ...)
	PRINTF_LIKE(3, 4);

void check_rdma_core(struct finding *finding);
void check_provider(struct finding *finding);

void check_own_memory(struct finding *finding);
void check_vm_calls(struct finding *finding);
void check_sequences(struct finding *finding);

void check_installation(struct finding *finding);
void check_descriptors(struct finding *finding);
void check_file_size(struct finding *finding);
void check_address_space(struct finding *finding);
void check_runtime_directory(struct finding *finding);
void check_wire_port(struct finding *finding);
