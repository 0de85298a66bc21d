#include "topology/file/setting.h"

#include "topology/file/remark.h"
#include "topology/file/scan.h"

#include <inttypes.h>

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
void settings_init(struct settings *settings)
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

int setting_read(struct reader *reader, char *line)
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
