/* fault/values.c: reads the numbers, times, nodes and opcodes in a rule. */
#include "base/numbers.h"
#include "base/printable.h"
#include "datapath/qp.h"
#include "fault/action.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_DURATION_NS (NS_PER_S * 3600 * 1000)
#define KIND(name) (UINT32_C(1) << PACKET_##name)

static const struct {
	const char *name;
	uint32_t kinds;
} opcode_families[] = {
	{ "send", KIND(SEND) },
	{ "write", KIND(WRITE) },
	{ "read", KIND(READ_REQUEST) },
	{ "read_response", KIND(READ_RESPONSE) },
	{ "atomic", KIND(COMPARE_SWAP) | KIND(FETCH_ADD) },
	{ "compare_swap", KIND(COMPARE_SWAP) },
	{ "fetch_add", KIND(FETCH_ADD) },
	{ "ack", KIND(ACK) },
	{ "atomic_ack", KIND(ATOMIC_ACK) },
};

const char *word_without(const char *word, const char *prefix)
{
	return strncasecmp(word, prefix, strlen(prefix)) == 0 ? word + strlen(prefix) : word;
}

void word_list_add(char *list, size_t size, const char *word)
{
	const size_t used = strlen(list);

	(void)snprintf(list + used, size - used, "%s%s", used ? ", " : "", word);
}

/* Reads the start of the text, and returns what follows. NULL if that is not such a value. */
typedef const char *number_reader(const char *text, uint64_t *value);

static bool read_integer(const char *text, uint64_t least, uint64_t most, uint64_t *value)
{
	const char *rest = read_whole(text, value);

	return rest && !*rest && *value >= least && *value <= most;
}

/* N, N+ or N-M. */
static bool read_range(const char *text, number_reader *read, struct range *range)
{
	const char *rest = read(text, &range->least);

	range->most = range->least;
	if (rest && *rest == '+') {
		range->most = UINT64_MAX;
		rest++;
	} else if (rest && *rest == '-') {
		rest = read(rest + 1, &range->most);
	}
	return rest && !*rest && range->least <= range->most;
}

int value_parse_count(const char *text, void *value, struct error *err)
{
	return read_integer(text, 1, INT64_MAX, value)
		       ? 0
		       : fail(err, EINVAL, "give a whole number from 1 on");
}

int value_parse_places(const char *text, void *value, struct error *err)
{
	struct range *range = value;

	return read_range(text, read_whole, range) && range->least
		       ? 0
		       : fail(err, EINVAL,
			      "give a whole number from 1 on, or a rising range such as 3-7 or 5+");
}

int value_parse_sizes(const char *text, void *value, struct error *err)
{
	return read_range(text, read_size, value) ? 0
						  : fail(err, EINVAL,
							 "give a whole number of bytes, k, M or G, "
							 "such as 64 or 4k, or a rising "
							 "range such as 1k-4k or 1M+");
}

int value_parse_wr_ids(const char *text, void *value, struct error *err)
{
	return read_range(text, read_whole, value) ? 0
						   : fail(err, EINVAL,
							  "give a number of 64 bits, such as 42 or "
							  "0x2a, or a rising range such as "
							  "10-19 or 100+");
}

int value_parse_qpn(const char *text, void *value, struct error *err)
{
	return read_integer(text, 1, QPN_MASK, value)
		       ? 0
		       : fail(err, EINVAL,
			      "give a queue pair's number from 1 to 0xffffff, such as 17 or 0x11");
}

int value_parse_seed(const char *text, void *value, struct error *err)
{
	return read_integer(text, 0, INT64_MAX, value)
		       ? 0
		       : fail(err, EINVAL,
			      "--seed cannot be \"%.100s\"; give a whole number from 0 to 2^63 - 1",
			      text);
}

int value_parse_rate(const char *text, void *value, struct error *err)
{
	double rate = 0;

	if (!parse_share(text, &rate))
		return fail(err, EINVAL, "give a share from 0 to 1, such as 0.02 or 2%%");
	*(uint64_t *)value = (uint64_t)(rate * (double)RULE_CERTAIN + 0.5);
	return 0;
}

int value_parse_bit_error_rate(const char *text, void *value, struct error *err)
{
	const char *rest = read_real(text, value);

	return rest && !*rest && *(double *)value <= 1
		       ? 0
		       : fail(err, EINVAL, "give the share of wrong bits, such as 1e-9");
}

int value_parse_offset(const char *text, void *value, struct error *err)
{
	double ns = 0;

	if (!parse_time(text, &ns))
		return fail(err, EINVAL,
			    "give a time with its unit (ns, us, ms, s, m or h), such as 2ms");
	if (ns > (double)MAX_DURATION_NS)
		return fail(err, EINVAL, "give at most 1000h");
	*(uint64_t *)value = (uint64_t)(ns + 0.5);
	return 0;
}

int value_parse_duration(const char *text, void *value, struct error *err)
{
	if (value_parse_offset(text, value, err))
		return -EINVAL;
	return *(uint64_t *)value ? 0 : fail(err, EINVAL, "give a time above 0, such as 2ms");
}

int value_parse_description(const char *text, void *value, struct error *err)
{
	if (strlen(text) >= RULE_NAME_SIZE - strlen(":255"))
		return fail(err, EINVAL, "it is too long; give a name of at most %d letters",
			    NODE_NAME_MAX);
	for (const char *at = text; *at; at += character_at(at).length)
		if (!character_at(at).is_printable)
			return fail(err, EINVAL, "not all of it is printable UTF-8; give the GUID");
	(void)snprintf(value, RULE_NAME_SIZE, "%s", text);
	return 0;
}

/* A topology's names may have any signs, so only the fabric can refuse most mistakes. */
int value_parse_node(const char *text, void *value, struct error *err)
{
	if (strchr(text, ',') || strchr("/:", text[0]) || strchr("/:", text[strlen(text) - 1]))
		return fail(err, EINVAL,
			    "give one NODE[/DEVICE][:PORT], and quote a name that has more than "
			    "letters, digits, dots, dashes and underscores");
	return value_parse_description(text, value, err);
}

/* By its family, by its full name, or by that without the transport. */
static bool opcode_is_called(const struct opcode_info *opcode, const char *name)
{
	const char *operation = strchr(opcode->name, '_');

	for (size_t i = 0; i < ARRAY_SIZE(opcode_families); i++)
		if (strcasecmp(name, opcode_families[i].name) == 0)
			return opcode_families[i].kinds & UINT32_C(1) << opcode->kind;
	return strcasecmp(name, opcode->name) == 0 ||
	       (operation && strcasecmp(name, operation + 1) == 0);
}

static bool add_opcodes(struct opcode_set *set, const char *name)
{
	bool found = false;

	if (strcasecmp(name, "recv") == 0 || strcasecmp(name, "receive") == 0)
		found = set->receive = true;
	else if (strcasecmp(name, "bind_mw") == 0)
		found = set->bind = true;
	else if (strcasecmp(name, "local_inv") == 0)
		found = set->invalidate = true;
	for (size_t opcode = 0; opcode < OPCODE_COUNT; opcode++) {
		if (OPCODES[opcode].name && opcode_is_called(&OPCODES[opcode], name)) {
			set->has[opcode] = true;
			found = true;
		}
	}
	return found;
}

void opcode_families_list(uint32_t kinds, char *list, size_t size)
{
	for (size_t i = 0; i < ARRAY_SIZE(opcode_families); i++)
		if (opcode_families[i].kinds & kinds)
			word_list_add(list, size, opcode_families[i].name);
}

int value_parse_opcodes(const char *text, void *value, struct error *err)
{
	char copy[RULE_TEXT_MAX + 1], valid[128] = "";
	char *rest = copy;
	bool known = true;

	(void)snprintf(copy, sizeof(copy), "%s", text);
	while (rest && known)
		known = add_opcodes(value, strsep(&rest, ","));
	if (known)
		return 0;
	opcode_families_list(UINT32_MAX, valid, sizeof(valid));
	return fail(err, EINVAL,
		    "the opcodes are %s, and full names such as %s; complete also takes recv, "
		    "bind_mw and local_inv",
		    valid, OPCODES[OPCODE_RC | OPCODE_SEND_FIRST].name);
}
