/* cli/commands/demo.c: hands over to the installed script that runs perftest between two nodes. */
#include "cli/command.h"
#include "cli/installation.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static int demo(const struct arguments *arguments UNUSED, struct error *err)
{
	char script[PATH_MAX];
	const int status = installation_find(DEMO_FILE, script, err);

	if (status)
		return status;

	char self[PATH_MAX] = "";

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) > 0)
		execl(self, self, "run", "--private", "--", script, self, NULL);
	return fail(err, errno, "cannot run verbfab again: %s; install it again", strerror(errno));
}

const struct command command_demo = {
	.name = "demo",
	.usage = "[--help]",
	.summary = "Run stock perftest between two nodes of a private fabric.",
	.example = "verbfab demo",
	.run = demo,
};
