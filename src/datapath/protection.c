#include "datapath/protection.h"

#include <stdio.h>
#include <stdlib.h>

bool protection_forbids(pid_t pid, uint64_t address, uint64_t length, bool writing)
{
	char path[32];
	char *line = NULL;
	size_t room = 0;
	bool forbidden = false;

	(void)snprintf(path, sizeof(path), "/proc/%d/maps", pid);

	FILE *maps = fopen(path, "re");

	if (!maps)
		return false;
	/* Each line begins like "1000-3000 rw-p", and they are in order. */
	while (!forbidden && getline(&line, &room, maps) > 0) {
		char *rest;
		const uint64_t start = strtoull(line, &rest, 16);
		const uint64_t end = strtoull(rest + 1, &rest, 16);

		if (start >= address + length)
			break;
		forbidden = end > address && rest[writing ? 2 : 1] == '-';
	}
	free(line);
	(void)fclose(maps);
	return forbidden;
}
