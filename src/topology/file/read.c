/* topology/file/read.c: reads the output of ibnetdiscover and ibsim's net files line by line, with
 * their settings and includes. */
#include "base/text.h"
#include "topology/file/internal.h"
#include "topology/topology.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum setting_kind {
	SETS_VENDOR,
	SETS_DEVICE,
	SETS_SYSTEM_GUID,
	SETS_GUID,
	SETS_MASK,
	SETS_MODULE,
	SETS_NOTHING,
};

static const struct setting {
	const char *name;
	enum setting_kind kind;
	uint8_t detail; /* the kind of node, or the letter of the mask */
	uint64_t max;
	const char *example;
} known_settings[] = {
	{ "vendid", SETS_VENDOR, 0, 0xffffff, "vendid=0x2c9" },
	{ "devid", SETS_DEVICE, 0, UINT16_MAX, "devid=0x1013" },
	{ "sysimgguid", SETS_SYSTEM_GUID, 0, UINT64_MAX, "sysimgguid=0x2c90300001000" },
	{ "caguid", SETS_GUID, NODE_ADAPTER, UINT64_MAX, "caguid=0x2c90300001000" },
	{ "switchguid", SETS_GUID, NODE_SWITCH, UINT64_MAX, "switchguid=0x2c90200001000" },
	{ "rtguid", SETS_GUID, NODE_ROUTER, UINT64_MAX, "rtguid=0x2c90400001000" },
	{ "hcaguid", SETS_GUID, NODE_ADAPTER, UINT64_MAX, "hcaguid=0x100000" },
	{ "hcaguids", SETS_GUID, NODE_ADAPTER, UINT64_MAX, "hcaguids=0x100000" },
	{ "switchguids", SETS_GUID, NODE_SWITCH, UINT64_MAX, "switchguids=0x200000" },
	{ "width", SETS_MASK, 'w', UINT64_MAX, "width=2" },
	{ "speed", SETS_MASK, 's', UINT64_MAX, "speed=4" },
	{ "extspeed", SETS_MASK, 'e', UINT64_MAX, "extspeed=2" },
	{ "module", SETS_MODULE, 0, 0, "module=\"rack1\"" },
	{ "pdebug", SETS_NOTHING, 0, UINT64_MAX, "pdebug=1" },
};

/* Nodes without GUIDs get those that ibsim would give them. */
static void settings_init(struct settings *settings)
{
	*settings = (struct settings){
		.allowed = { RATE_UNKNOWN, RATE_UNKNOWN },
		.base_guid = { [NODE_ADAPTER] = 0x100000,
			       [NODE_SWITCH] = 0x200000,
			       [NODE_ROUTER] = 0x300000 },
	};
	memcpy(settings->next_guid, settings->base_guid, sizeof(settings->next_guid));
}

static int set_guid(struct reader *reader, uint8_t kind, bool is_offset, uint64_t value)
{
	struct settings *settings = &reader->settings;

	if (!is_offset && value == 0)
		return reader_fail(reader, reader->place,
				   "a node cannot have GUID 0; give another, or remove this line");
	if (!is_offset)
		settings->base_guid[kind] = value;
	settings->next_guid[kind] = settings->base_guid[kind] + (is_offset ? value : 0);
	settings->has_guid[kind] = true;
	return 0;
}

static int apply(struct reader *reader, const struct setting *setting, bool is_offset,
		 uint64_t value)
{
	struct settings *settings = &reader->settings;

	switch (setting->kind) {
	case SETS_VENDOR:
		settings->vendor_id = (uint32_t)value;
		settings->awaits_node = reader->place;
		return 0;
	case SETS_DEVICE:
		settings->device_id = (uint16_t)value;
		return 0;
	case SETS_SYSTEM_GUID:
		settings->system_guid = value;
		settings->awaits_node = reader->place;
		return 0;
	case SETS_GUID:
		return set_guid(reader, setting->detail, is_offset, value);
	case SETS_MASK:
		return remark_apply_mask(reader, (char)setting->detail, value, &settings->allowed);
	default:
		return 0;
	}
}

static int read_value(struct reader *reader, const struct setting *setting, char *at)
{
	const bool is_offset = setting->kind == SETS_GUID && scan_char(&at, '+');
	bool is_valid = scan_char(&at, '=') || is_offset;
	uint64_t value = 0;

	if (setting->kind == SETS_MODULE) {
		const char *module = scan_quoted(&at);

		if (module && strlen(module) > DESCRIPTION_BYTES)
			return reader_fail(reader, reader->place,
					   "this module's name is too long; shorten it to %u bytes",
					   DESCRIPTION_BYTES);
		is_valid = is_valid && module;
		reader->settings.module = module && *module ? module : NULL;
	} else {
		is_valid = is_valid && scan_number(&at, 10, &value) && value <= setting->max;
	}
	if (is_valid && setting->detail == NODE_SWITCH && scan_char(&at, '('))
		is_valid = scan_number(&at, 16, &reader->settings.switch_port_guid) &&
			   scan_char(&at, ')');
	if (!is_valid || !scan_is_done(&at))
		return reader_fail_syntax(reader, "setting", setting->example);
	if (setting->kind <= SETS_GUID)
		reader->node = NO_NODE;
	return apply(reader, setting, is_offset, value);
}

/* "cagiud=0x12" is a slip, where "PATH=/usr/sbin ibnetdiscover" is a shell's line. */
static void warn_if_misspelt(struct reader *reader, char *line)
{
	char *at = line;
	uint64_t value;

	while (scan_is_letter(*at))
		at++;

	const int length = (int)MIN(at - line, 32);

	if (length && scan_char(&at, '=') && scan_number(&at, 10, &value) && scan_is_done(&at))
		reader_warn(
			reader, reader->place,
			"the setting \"%.*s\" is unknown, and has no effect; correct or remove it",
			length, line);
}

/* Returns 1 if `line` is a setting, 0 if it is not, or -errno. */
static int setting_read(struct reader *reader, char *line)
{
	for (size_t i = 0; i < ARRAY_SIZE(known_settings); i++) {
		char *at = line;

		if (!scan_word(&at, known_settings[i].name))
			continue;
		if (scan_peek(&at) != '=' && *at != '+' && *at != '\0')
			return 0;

		const int result = read_value(reader, &known_settings[i], at);

		return result ? result : 1;
	}
	warn_if_misspelt(reader, line);
	return 0;
}

#define MAX_FILES 4096
#define MAX_DEPTH 16

struct source {
	struct source *opened_before, *includer;
	uint32_t depth;
	struct text text;
	char path[];
};

struct sources {
	struct source *last_opened, *current;
	uint32_t count;
	size_t bytes;
};

static int open_source(struct sources *sources, const char *path, struct error *err)
{
	const size_t path_size = strlen(path) + 1;
	struct source *source = calloc(1, sizeof(*source) + path_size);

	if (!source)
		return fail(err, ENOMEM, "out of memory for %s", path);
	memcpy(source->path, path, path_size);
	source->opened_before = sources->last_opened;
	source->includer = sources->current;
	source->depth = sources->current ? sources->current->depth + 1 : 0;
	sources->last_opened = sources->current = source;
	sources->count++;

	const int result = text_read(&source->text, path, TOPOLOGY_MAX_BYTES, err);

	sources->bytes += source->text.length;
	return result;
}

static void close_sources(struct sources *sources)
{
	while (sources->last_opened) {
		struct source *source = sources->last_opened;

		sources->last_opened = source->opened_before;
		text_release(&source->text);
		free(source);
	}
}

/* Looks beside the including file first, and then where ibsim does, in the working directory. */
static int include(struct reader *reader, struct sources *sources, char *rest)
{
	const char *name = scan_quoted(&rest), *includer = sources->current->path;
	const char *slash = strrchr(includer, '/');
	char beside[PATH_MAX];
	struct error cause;

	if (!name)
		return reader_fail_syntax(reader, "include", "include \"FILE\"");
	if (sources->current->depth == MAX_DEPTH || sources->count == MAX_FILES ||
	    sources->bytes > TOPOLOGY_MAX_BYTES)
		return reader_fail(reader, reader->place,
				   "includes go past %u levels, %u files or %zu MiB; "
				   "check that no file includes itself",
				   MAX_DEPTH, MAX_FILES, TOPOLOGY_MAX_BYTES >> 20);
	snprintf(beside, sizeof(beside), "%.*s%s",
		 slash && *name != '/' ? (int)(slash + 1 - includer) : 0, includer, name);
	reader->node = NO_NODE;
	if (open_source(sources, access(beside, F_OK) == 0 ? beside : name, &cause))
		return reader_fail(reader, reader->place, "%s", cause.text);
	return 0;
}

static int read_link_remark(struct reader *reader, char *words)
{
	const struct claim *claim =
		reader->claim_count ? &reader->claims[reader->claim_count - 1] : NULL;
	struct error cause;

	if (!claim || claim->end.node != reader->node)
		return reader_fail(reader, reader->place,
				   "this remark belongs to no link; put it below a port's line");
	scan_peek(&words);
	if (link_spec_parse(
		    &topology_port(reader->topology, claim->end.node, claim->end.port)->spec, words,
		    &cause))
		return reader_fail(reader, reader->place, "%s", cause.text);
	return 0;
}

/* A line of no known kind is a prompt, a tool's warning or a heading, and is skipped. */
static int read_line(struct reader *reader, struct sources *sources, char *line)
{
	int result;

	if (has_prefix(line, WIDE_LIDS_REMARK))
		reader->has_wide_lids = true;
	reader->topology->has_planned_rates |= has_prefix(line, ETHERNET_REMARK);
	if (has_prefix(line, LINK_REMARK))
		return read_link_remark(reader, line + strlen(LINK_REMARK));
	if (scan_is_done(&line))
		return 0;
	if ((result = record_read_port(reader, line)) || (result = setting_read(reader, line)) ||
	    (result = record_read_node(reader, line)))
		return MIN(result, 0);
	if (scan_word(&line, "include") && scan_peek(&line) != ':')
		return include(reader, sources, line);
	if (scan_word(&line, "chassis"))
		reader->is_grouped = true;
	else if (scan_word(&line, "do") && scan_is_letter(scan_peek(&line)))
		reader_warn(reader, reader->place,
			    "ibsim's console commands are skipped; "
			    "use `verbfab link` or `verbfab counter` once the fabric runs");
	return 0;
}

static int read_lines(struct reader *reader, struct sources *sources)
{
	int result = 0;

	while (result == 0 && sources->current) {
		struct source *source = sources->current;
		char *line = reader_next_line(reader, &source->text);

		reader->place.path = source->path;
		if (line) {
			result = read_line(reader, sources, line);
		} else {
			sources->current = source->includer;
			reader->node = NO_NODE;
		}
	}
	return result;
}

static int read_topology(struct reader *reader, struct sources *sources)
{
	int result = read_lines(reader, sources);

	if (result)
		return result;
	if (reader->settings.awaits_node.line)
		return reader_fail_cut_off(reader, reader->settings.awaits_node);
	if (reader->topology->node_count == 0)
		return reader_fail(reader, reader->place,
				   "the file ends without any node; give " TOPOLOGY_FORMATS);
	result = cables_connect(reader);
	return result ? result : port_guids_settle(reader);
}

static int read_any_format(struct reader *reader, struct sources *sources)
{
	const struct file_format *format;
	const int result = open_source(sources, reader->place.path, reader->err);

	if (result == -EILSEQ)
		recognise_binary(reader->place.path, reader->err);
	if (result)
		return result;
	if (recognise_text(reader, &sources->current->text, &format))
		return -EINVAL;
	return format ? format->read(reader, &sources->current->text)
		      : read_topology(reader, sources);
}

int topology_read_file(struct topology *topology, const char *path, struct warnings *warnings,
		       struct error *err)
{
	struct sources sources = { 0 };
	struct reader reader = {
		.topology = topology,
		.warnings = warnings,
		.err = err,
		.place = { .path = path },
		.node = NO_NODE,
		/* Only the pages that are used take memory. */
		.node_places = calloc(TOPOLOGY_MAX_NODES, sizeof(struct place)),
	};

	settings_init(&reader.settings);

	const int result = reader.node_places ? read_any_format(&reader, &sources)
					      : reader_fail_memory(&reader);

	tdestroy(reader.aliases, free);
	free(reader.has_given_guid);
	free(reader.claims);
	free(reader.node_places);
	close_sources(&sources);
	return result;
}
