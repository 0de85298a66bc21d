/* Gives a child back the variables that put it on the fabric, however its parent lost them. */
#include "proto/service/environment.h"
#include "preload/children/children.h"
#include "preload/library.h"
#include "preload/raw_filter.h"
#include "preload/timed.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define VARIABLES_MAX 7
#define STACK_LIST_MAX 4096

/* The variables to set. Each value is a list, to which any part may add nothing. */
struct repairs {
	struct variable {
		const char *name, *parts[3];
	} variables[VARIABLES_MAX];
	size_t count;
	size_t bytes; /* enough for every NAME=VALUE */
	char node_index[sizeof("4294967295")];
	char memlock[2 * sizeof("18446744073709551615")];
};

static bool is_named(const char *entry, const char *name)
{
	return has_prefix(entry, name) && entry[strlen(name)] == '=';
}

/* Of several with one name, the loader takes the last. */
static const char *value_in(char *const *envp, const char *name)
{
	const char *value = NULL;

	for (; envp && *envp; envp++)
		if (is_named(*envp, name))
			value = *envp + strlen(name) + 1;
	return value;
}

static void set_list(struct repairs *repairs, struct variable variable)
{
	repairs->variables[repairs->count++] = variable;
	repairs->bytes += strlen(variable.name) + sizeof("=");
	for (size_t i = 0; i < ARRAY_SIZE(variable.parts); i++)
		repairs->bytes += strlen(variable.parts[i]) + strlen(":");
}

static void set(struct repairs *repairs, const char *name, const char *first, const char *second)
{
	set_list(repairs, (struct variable){ name, { first, second, "" } });
}

static void set_if_missing(struct repairs *repairs, char *const *envp, const char *name,
			   const char *value)
{
	if (!value_in(envp, name))
		set(repairs, name, value, "");
}

static void restore_settings(struct repairs *repairs, char *const *envp)
{
	const struct settings *settings = settings_get();

	(void)snprintf(repairs->node_index, sizeof(repairs->node_index), "%u",
		       settings->node_index);
	(void)snprintf(repairs->memlock, sizeof(repairs->memlock), "%ju:%ju",
		       (uintmax_t)settings->inherited_memlock.rlim_cur,
		       (uintmax_t)settings->inherited_memlock.rlim_max);
	set(repairs, ENV_FABRIC_DIR, settings->fabric_dir, "");
	set_if_missing(repairs, envp, ENV_NODE_INDEX, repairs->node_index);
	set_if_missing(repairs, envp, ENV_MEMLOCK, repairs->memlock);
	if (settings->check)
		set_if_missing(repairs, envp, ENV_CHECK, settings->check);
	if (settings->chaos)
		set_if_missing(repairs, envp, ENV_CHAOS, settings->chaos);
}

/* Returns whether there are any. A nested `run` has chosen a fabric itself, and an empty name
 * chooses none. After a chroot the loader would only complain of the library. */
static bool find_repairs(struct repairs *repairs, char *const *envp)
{
	const struct settings *settings = settings_get();
	const char *library = settings ? library_path() : NULL;

	repairs->count = repairs->bytes = 0;
	if (!library)
		return false;

	const char *directory = value_in(envp, ENV_FABRIC_DIR);
	const char *preload = value_in(envp, "LD_PRELOAD") ?: "";
	const char *asan = value_in(envp, "ASAN_OPTIONS") ?: "";

	if (directory && !*directory)
		return false;
	if (!directory ||
	    (!strcmp(directory, settings->fabric_dir) && !value_in(envp, ENV_NODE_INDEX)))
		restore_settings(repairs, envp);
	if (!strstr(preload, last_name_of(library)))
		set_list(repairs,
			 (struct variable){ "LD_PRELOAD",
					    { preload,
					      timed_calls() ? timed_calls()->library_path() : "",
					      library } });
	if (!strstr(asan, ASAN_ORDER_CHECK))
		set(repairs, "ASAN_OPTIONS", ASAN_ORDER_CHECK "=0", asan);
	return repairs->count && !sys_trap(SYS_faccessat, AT_FDCWD, (long)library, R_OK, 0, 0, 0);
}

/* Returns the place after the terminator. */
static char *write_variable(char *text, const struct variable *variable)
{
	const char *value = text = stpcpy(stpcpy(text, variable->name), "=");

	for (size_t i = 0; i < ARRAY_SIZE(variable->parts); i++) {
		if (text != value && *variable->parts[i])
			*text++ = ':';
		text = stpcpy(text, variable->parts[i]);
	}
	return text + 1;
}

static bool is_replaced(const struct repairs *repairs, const char *entry)
{
	for (size_t i = 0; i < repairs->count; i++)
		if (is_named(entry, repairs->variables[i].name))
			return true;
	return false;
}

/* A child of vfork may not use malloc, and its exec leaves the mapping in the parent. So a thread
 * keeps one mapping, until it needs the next. NULL if there is no memory. */
static RARE void *map_large_list(size_t bytes)
{
	static _Thread_local struct {
		long address, bytes;
	} kept;

	if (kept.address > 0)
		sys_trap(SYS_munmap, kept.address, kept.bytes, 0, 0, 0, 0);
	kept.bytes = (long)bytes;
	kept.address = sys_trap(SYS_mmap, 0, kept.bytes, PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return kept.address > 0 ? (void *)kept.address : NULL;
}

static int start_repaired(const struct child *child)
{
	const struct timed_calls *timed = timed_calls();

	if (timed)
		timed->before_start(child->spawn);

	const int result = raw_filter_start_child(child);

	if (timed)
		timed->after_start(child->spawn);
	return result;
}

int child_start(struct child child)
{
	struct repairs repairs;
	size_t given = 0, count = 0;

	if (!find_repairs(&repairs, child.envp))
		return start_repaired(&child);
	while (child.envp && child.envp[given])
		given++;

	const size_t slots = given + repairs.count + 1;
	const size_t bytes = slots * sizeof(char *) + repairs.bytes;
	char **envp =
		(char **)(bytes > STACK_LIST_MAX ? map_large_list(bytes) : __builtin_alloca(bytes));

	if (envp) {
		char *text = (char *)(envp + slots);

		for (size_t i = 0; i < given; i++)
			if (!is_replaced(&repairs, child.envp[i]))
				envp[count++] = child.envp[i];
		for (size_t i = 0; i < repairs.count; i++) {
			envp[count++] = text;
			text = write_variable(text, &repairs.variables[i]);
		}
		envp[count] = NULL;
		child.envp = envp;
	}
	return start_repaired(&child);
}

/* system and popen start their shell inside libc, with `environ`, which other threads may be
 * reading. So that shell sets the variables, and gives way to one that has the library. */

#define QUOTED_QUOTE "'\\''"

static char *write_quoted(char *text, const char *word)
{
	text = stpcpy(text, " '");
	for (; *word; word++)
		if (*word == '\'')
			text = stpcpy(text, QUOTED_QUOTE);
		else
			*text++ = *word;
	return stpcpy(text, "'");
}

/* NULL if the command can run as it is. The caller frees it. */
static char *repair_command(const char *command)
{
	static const char shell[] = "; exec /bin/sh -c --";
	struct repairs repairs;

	__asm__("" : "+r"(command)); /* libc's headers say that it is never NULL. */
	if (!command || !find_repairs(&repairs, environ))
		return NULL;

	const size_t room = (repairs.bytes + strlen(command)) * strlen(QUOTED_QUOTE) +
			    sizeof("export '' sh") + sizeof(shell);
	char *repaired = malloc(room + repairs.bytes);

	if (!repaired)
		return NULL;

	char *end = stpcpy(repaired, "export"), *variable = repaired + room;

	for (size_t i = 0; i < repairs.count; i++) {
		write_variable(variable, &repairs.variables[i]);
		end = write_quoted(end, variable);
	}
	stpcpy(write_quoted(stpcpy(end, shell), command), " sh");
	return repaired;
}

INTERPOSE int system(const char *command)
{
	char *repaired = repair_command(command);
	const int status = AS_SPAWN(NEXT(system)(repaired ?: command));

	free(repaired);
	return status;
}

INTERPOSE FILE *popen(const char *command, const char *mode)
{
	char *repaired = repair_command(command);
	FILE *stream = AS_SPAWN(NEXT(popen)(repaired ?: command, mode));

	free(repaired);
	return stream;
}

ALIAS(_IO_popen, popen);
