#include "client/network_file.h"

#include "base/clock.h"
#include "base/numbers.h"
#include "base/spelling.h"
#include "base/text.h"
#include "client/control_values.h"
#include "client/network_settings.h"
#include "fault/rule.h"
#include "proto/roce/pause.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#define FILE_MAX_BYTES (1 << 20)
#define BLANKS " \t"
#define LIST_MAX 200
#define BITS_PER_MBIT 1e6
#define LINK_EXAMPLE "link leaf-0:5 speed=25Gbit delay=2us mtu=1500"

static const char *const toggle_names[] = {
	[TOGGLE_OFF] = "off", [TOGGLE_ON] = "on", [TOGGLE_ON + 1] = NULL
};

/* A field of any width is read and written through one of 64 bits. */
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a field is the start of a wider one");

static uint64_t most_of(const struct network_setting *setting)
{
	return setting->most ?: UINT64_MAX >> (64 - CHAR_BIT * setting->size);
}

static const char *const *choices_of(const struct network_setting *setting)
{
	return setting->kind == SETTING_TOGGLE ? toggle_names : setting->choices;
}

static int parse_choice(const struct network_setting *setting, const char *text, uint64_t *value,
			struct error *err)
{
	static const char *const synonyms[][2] = { { "false", "true" },
						   { "no", "yes" },
						   { "0", "1" } };
	const char *const *choices = choices_of(setting);
	char list[LIST_MAX] = "";

	for (size_t i = 0; setting->kind == SETTING_TOGGLE && i < ARRAY_SIZE(synonyms); i++)
		for (size_t is_on = 0; is_on < 2; is_on++)
			if (strcasecmp(text, synonyms[i][is_on]) == 0)
				text = choices[TOGGLE_OFF + is_on];
	for (*value = !choices[0]; choices[*value]; ++*value) {
		if (strcasecmp(text, choices[*value]) == 0)
			return 0;
		word_list_add(list, sizeof(list), choices[*value]);
	}
	return fail(err, EINVAL, "give one of %s", list);
}

static bool parse_priorities(const char *text, double *amount)
{
	uint32_t bits = 0;

	for (uint64_t first = 0, last; *text; text += strspn(text, BLANKS ",")) {
		text = read_whole(text, &first);
		last = first;
		if (text && *text == '-')
			text = read_whole(text + 1, &last);
		if (!text || first > last || last >= ETHERNET_PRIORITIES)
			return false;
		bits |= (2U << last) - (1U << first);
	}
	*amount = bits;
	return bits;
}

/* Reads the text in the unit of the field. */
static bool parse_amount(enum setting_kind kind, const char *text, double *amount)
{
	uint64_t whole = 0;
	const char *rest;
	bool is_valid;

	switch (kind) {
	case SETTING_BYTES:
		return parse_size(text, amount);
	case SETTING_PS:
		is_valid = parse_time(text, amount);
		*amount *= PS_PER_NS;
		return is_valid;
	case SETTING_MBPS:
		is_valid = parse_bandwidth(text, amount);
		*amount /= BITS_PER_MBIT;
		return is_valid || strcmp(text, "0") == 0;
	case SETTING_PRIORITIES:
		return parse_priorities(text, amount);
	case SETTING_SHARE:
		return parse_share(text, amount);
	case SETTING_REAL:
		rest = read_real(text, amount);
		return rest && !*rest;
	default:
		is_valid = parse_whole(text, 0, UINT64_MAX, &whole);
		*amount = (double)whole;
		return is_valid;
	}
}

static bool is_real(const struct network_setting *setting)
{
	return setting->kind == SETTING_SHARE || setting->kind == SETTING_REAL;
}

static int parse_number(const struct network_setting *setting, const char *text, uint64_t *value,
			struct error *err)
{
	static const struct {
		const char *form, *unit;
		double per_unit;
	} kinds[] = {
		[SETTING_WHOLE] = { "a whole number", "", 1 },
		[SETTING_BYTES] = { "a size such as 200k or 12M", " bytes", 1 },
		[SETTING_PS] = { "a time with its unit, such as 4us", "us", PS_PER_NS * NS_PER_US },
		[SETTING_MBPS] = { "a rate with its unit, such as 50Mbit", "Mbit", 1 },
		[SETTING_SHARE] = { "a share from 0 to 1, such as 0.2 or 20%", "", 1 },
		[SETTING_PRIORITIES] = { "priorities from 0 to 7, such as 3,4 or 0-5", "", 1 },
		[SETTING_REAL] = { "a number such as 0.125", "", 1 },
	};
	const double per_unit = kinds[setting->kind].per_unit;
	const double least = (double)setting->least,
		     most = (double)MIN(most_of(setting), INT64_MAX / 2);
	double amount = 0;

	if (!parse_amount(setting->kind, text, &amount))
		return fail(err, EINVAL, "give %s", kinds[setting->kind].form);
	if (amount < least || amount > most)
		return fail(err, EINVAL, "give at %s %.15g%s", amount < least ? "least" : "most",
			    (amount < least ? least : most) / per_unit, kinds[setting->kind].unit);
	if (is_real(setting))
		memcpy(value, &amount, sizeof(amount));
	else
		*value = (uint64_t)(amount + 0.5);
	/* A zero in a field stands for the default, unless a flag says that it was given. */
	if (!*value && !setting->given)
		return fail(err, EINVAL, "give more than 0, or leave the line out for the default");
	return 0;
}

/* Dots, dashes and underscores are all alike, and so are both cases. */
static const struct network_setting *find_setting(const char *name, struct error *err)
{
	const struct network_setting *nearest = NULL;
	size_t least = SIZE_MAX;

	for (const struct network_setting *setting = network_settings; setting->name; setting++) {
		const char *typed = name, *known = setting->name;
		const size_t distance = edit_distance(typed, known);

		while (*typed && *known &&
		       (strncasecmp(typed, known, 1) == 0 ||
			(strchr(".-_", *typed) && strchr(".-_", *known)))) {
			typed++;
			known++;
		}
		if (!*typed && !*known)
			return setting;
		if (distance < least) {
			least = distance;
			nearest = setting;
		}
	}
	if (nearest && least <= strlen(nearest->name) / 2)
		fail(err, EINVAL, "there is no setting \"%.60s\"; did you mean %s?", name,
		     nearest->name);
	else
		fail(err, EINVAL,
		     "there is no setting \"%.60s\"; write NAME = VALUE, with a name from "
		     "docs/reference/network.md",
		     name);
	return NULL;
}

static int read_setting(struct network_options *options, const char *name, const char *text,
			struct error *err)
{
	const struct network_setting *setting = find_setting(name, err);
	struct error cause;
	uint64_t value = 0;

	if (!setting)
		return -EINVAL;
	if (choices_of(setting) ? parse_choice(setting, text, &value, &cause)
				: parse_number(setting, text, &value, &cause))
		return fail(err, EINVAL, "%s cannot be \"%.40s\"; %s", setting->name, text,
			    cause.text);
	memcpy((char *)options + setting->offset, &value, setting->size);
	if (setting->given)
		*((bool *)options + setting->given) = true;
	return 0;
}

static int read_link(struct network_options *options, char *at, uint32_t line, struct error *err)
{
	struct link_setting link = { .line = line };
	const char *places = text_take_word(&at, BLANKS);

	if (!*places || !*at)
		return fail(err, EINVAL, "cannot read this link; write it like: " LINK_EXAMPLE);
	if (strlen(places) >= sizeof(link.places) ||
	    options->link_setting_count == LINK_SETTINGS_MAX)
		return fail(err, EINVAL,
			    "a file has at most %d link lines, each with under %d bytes of names; "
			    "name many links by a pattern or a range, such as leaf-[0-7]",
			    LINK_SETTINGS_MAX, LINK_SETTING_PLACES_SIZE);
	(void)snprintf(link.places, sizeof(link.places), "%s", places);
	if (link_spec_parse(&link.spec, at, err))
		return -EINVAL;
	options->link_settings[options->link_setting_count++] = link;
	return 0;
}

static int read_line(struct network_options *options, char *line, uint32_t number,
		     struct error *err)
{
	rule_cut_comment(line);
	for (size_t length = strlen(line); length && strchr(BLANKS, line[length - 1]);)
		line[--length] = '\0';
	if (!*line)
		return 0;

	const char *name = text_take_word(&line, BLANKS "=:");

	if (strcasecmp(name, "link") == 0)
		return read_link(options, line, number, err);
	return read_setting(options, name, *line == '"' ? text_take_word(&line, "") : line, err);
}

int network_file_read(struct network_options *options, const char *path, struct error *err)
{
	struct error cause;
	struct text text;
	int status = 0;

	if (text_read(&text, path, FILE_MAX_BYTES, &cause))
		return fail(err, EINVAL, "%s", cause.text);
	for (const struct network_setting *setting = network_settings; setting->name; setting++) {
		memset((char *)options + setting->offset, 0, setting->size);
		if (setting->given)
			*((bool *)options + setting->given) = false;
	}
	options->has_file = true;
	options->link_setting_count = 0;
	for (char *line; status == 0 && (line = text_next_line(&text));)
		if (read_line(options, line, text.line, &cause))
			status = fail(err, EINVAL, "%.160s:%u: %s", path, text.line, cause.text);
	text_release(&text);
	return status;
}

/* Returns NULL if the file left the setting out. */
static json_t *describe_setting(const struct network_options *options,
				const struct network_setting *setting)
{
	uint64_t value = 0;
	double real;

	memcpy(&value, (const char *)options + setting->offset, setting->size);
	memcpy(&real, &value, sizeof(real));
	if (setting->given ? !*((const bool *)options + setting->given) : !value)
		return NULL;
	if (choices_of(setting))
		return json_string(choices_of(setting)[value]);
	return is_real(setting) ? json_real(real) : json_integer((json_int_t)value);
}

static json_t *describe_link(const struct link_setting *link)
{
	const struct link_spec *spec = &link->spec;

	return json_pack("{so so* so* so* so*}", "places", describe_text(link->places), "speed",
			 spec->mbps ? json_integer(spec->mbps) : NULL, "delay",
			 spec->has_delay ? json_integer((json_int_t)spec->delay_ps) : NULL, "mtu",
			 spec->mtu ? json_integer(spec->mtu) : NULL, "error_rate",
			 spec->error_rate > 0 ? json_real((double)spec->error_rate) : NULL);
}

json_t *network_file_describe(const struct network_options *options)
{
	if (!options->has_file)
		return json_null();

	json_t *given = json_object(), *links = json_array();

	for (const struct network_setting *setting = network_settings; setting->name; setting++) {
		json_t *value = describe_setting(options, setting);

		if (value)
			json_object_set_new(given, setting->name, value);
	}
	for (uint32_t i = 0; i < options->link_setting_count; i++)
		json_array_append_new(links, describe_link(&options->link_settings[i]));
	json_object_set_new(given, "links", links);
	return given;
}
