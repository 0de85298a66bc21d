#include "topology/file/remark.h"

#include "proto/ib/packet.h"
#include "proto/mad/smp.h"
#include "topology/file/scan.h"
#include "topology/speed.h"

#include <inttypes.h>
#include <strings.h>

int remark_apply_mask(struct reader *reader, char option, uint64_t mask, struct rate *rate)
{
	static const uint8_t speeds[] = { SPEED_SDR, SPEED_DDR, SPEED_QDR };
	static const uint8_t extended[] = { SPEED_FDR, SPEED_EDR, SPEED_HDR, SPEED_NDR };
	const uint8_t *values = option == 'w'	? LINK_WIDTH_LANES
				: option == 's' ? speeds
						: extended;
	const size_t count = option == 'w'   ? sizeof(LINK_WIDTH_LANES)
			     : option == 's' ? sizeof(speeds)
					     : sizeof(extended);
	uint8_t best = 0;

	if (option == 'e' && mask == 0)
		return 0;
	if (mask == 0 || mask >> count)
		return reader_fail(reader, reader->place,
				   "%" PRIu64 " is no mask of link %s; give one from 1 to %u", mask,
				   option == 'w' ? "widths" : "speeds", (1U << count) - 1);
	for (size_t bit = 0; bit < count; bit++)
		if (mask >> bit & 1)
			best = MAX(best, values[bit]);
	if (option == 'w')
		rate->lanes = best;
	else if (option == 'e' || rate->speed == RATE_UNKNOWN || rate->speed <= SPEED_QDR)
		rate->speed = best;
	return 0;
}

static bool scan_option(char **at, char *option, uint64_t *value)
{
	if (!scan_is_letter(scan_peek(at)) || (*at)[1] != '=')
		return false;

	char *next = *at + 2;

	if (!scan_number(&next, 10, value))
		return false;
	*option = **at;
	*at = next;
	return true;
}

static bool is_mask_option(char option)
{
	return option == 'w' || option == 's' || option == 'e';
}

static bool scan_named_number(char **at, const char *name, uint64_t *number)
{
	char *next = *at;

	if (!scan_word(&next, name) || !scan_number(&next, 10, number))
		return false;
	*at = next;
	return true;
}

/* A port that no manager has configured shows 0 or the permissive LID. */
static int take_lid(struct reader *reader, uint64_t number, uint16_t *lid)
{
	if (reader->has_wide_lids && number > TOPOLOGY_MAX_LID)
		number = 0;
	if (number > LID_PERMISSIVE)
		return reader_fail(reader, reader->place,
				   "LID %" PRIu64 " does not fit in 16 bits; give one up to %u, or "
				   "0 to leave it to the subnet manager",
				   number, TOPOLOGY_MAX_LID);
	if (number > TOPOLOGY_MAX_LID && number != LID_PERMISSIVE)
		reader_warn(reader, reader->place,
			    "LID %" PRIu64 " is a multicast LID, so the port starts with none; "
			    "give one up to %u",
			    number, TOPOLOGY_MAX_LID);
	*lid = number > TOPOLOGY_MAX_LID ? 0 : (uint16_t)number;
	return 0;
}

static int take_lmc(struct reader *reader, uint64_t number, uint8_t *lmc)
{
	if (number > TOPOLOGY_MAX_LMC)
		return reader_fail(reader, reader->place,
				   "LMC %" PRIu64 " is too large; give one from 0 to %u", number,
				   TOPOLOGY_MAX_LMC);
	*lmc = (uint8_t)number;
	return 0;
}

static uint8_t find_speed(const char *name, size_t length)
{
	for (enum link_speed speed = 0; speed < LINK_SPEEDS; speed++) {
		const char *known = link_speed_name(speed);

		if ((*known | 0x20) == (*name | 0x20) && strlen(known) == length &&
		    strncasecmp(known, name, length) == 0)
			return (uint8_t)speed;
	}
	return RATE_UNKNOWN;
}

/* Takes "4xEDR", where ibnetdiscover writes "??" for a width and "???" for a speed that it does
 * not know. A word that only starts like one is part of a comment. */
static int take_rate(struct reader *reader, char *word, const char *end, struct rate *rate)
{
	const bool has_width = !has_prefix(word, "??");
	char *name = has_width ? word : word + strlen("??");
	uint64_t lanes = 0;

	if (has_width && (!scan_number(&name, 10, &lanes) || (*name++ | 0x20) != 'x'))
		return 0;

	const size_t length = (size_t)(end - name);
	const uint8_t speed = find_speed(name, length);
	const bool is_width = lanes <= UINT8_MAX && memchr(LINK_WIDTH_LANES, (int)lanes,
							   sizeof(LINK_WIDTH_LANES)) != NULL;

	if (speed == RATE_UNKNOWN && length && *name != '?' && !memmem(name, length, "DR", 2))
		return 0;
	if (length && ((has_width && !is_width) || (speed == RATE_UNKNOWN && *name != '?')))
		return reader_fail(reader, reader->place,
				   "\"%.*s\" is no link width and speed; write 1x, 2x, 4x, 8x or "
				   "12x, then SDR, DDR, QDR, FDR10, FDR, EDR, HDR, NDR or XDR",
				   (int)MIN(end - word, 20), word);
	if (rate->lanes == RATE_UNKNOWN && is_width)
		rate->lanes = (uint8_t)lanes;
	if (rate->speed == RATE_UNKNOWN)
		rate->speed = speed;
	return 0;
}

/* Reads up to a further comment. The first LID goes to `lid`, and any other is the peer's. */
static int read_facts(struct reader *reader, char *at, uint16_t *lid, struct remark *remark)
{
	int result = 0;

	while (result == 0 && !scan_is_done(&at)) {
		uint64_t number;
		char option;

		if (scan_named_number(&at, "lid", &number)) {
			result = take_lid(reader, number, lid);
			lid = &remark->peer_lid;
		} else if (scan_named_number(&at, "lmc", &number)) {
			result = take_lmc(reader, number, &remark->lmc);
		} else if (scan_word(&at, "enhanced")) {
			remark->enhanced_port0 = scan_word(&at, "port");
		} else if (scan_option(&at, &option, &number)) {
			if (is_mask_option(option) && number)
				result =
					remark_apply_mask(reader, option, number, &remark->allowed);
		} else {
			char *word = at;

			at += strcspn(at, " \t");
			result = take_rate(reader, word, at, &remark->active);
		}
	}
	return result;
}

static bool starts_facts(char *at)
{
	uint64_t number;

	if (scan_word(&at, "enhanced") || scan_word(&at, "base"))
		return scan_word(&at, "port");
	return scan_named_number(&at, "lid", &number) || scan_named_number(&at, "lmc", &number);
}

/* Nothing escapes a quote inside a description. So it ends at the last quote that facts follow,
 * or else at the very last. NULL if there is none. */
static char *find_closing_quote(char *description)
{
	char *last = NULL, *before_facts = NULL;

	for (char *quote = description; (quote = strchr(quote, '"')); quote++) {
		last = quote;
		if (!scan_is_letter(quote[1]) && starts_facts(quote + 1))
			before_facts = quote;
	}
	return before_facts ? before_facts : last;
}

/* ibnetdiscover writes facts only after a switch's description. */
static char *find_quoted_end(char *description, bool is_switch)
{
	char *last = strrchr(description, '"');

	if (!is_switch && last && !last[1 + strspn(last + 1, " \t\r")])
		return last;
	return find_closing_quote(description);
}

/* Old versions wrote no quotes. Returns the blank before the facts, or the end of the line. */
static char *find_bare_end(char *description)
{
	char *end = description;

	while (*end && !starts_facts(end)) {
		scan_peek(&end);
		end += strcspn(end, " \t");
	}
	return end;
}

static struct remark empty_remark(const struct reader *reader)
{
	return (struct remark){ .active = { RATE_UNKNOWN, RATE_UNKNOWN },
				.allowed = reader->settings.allowed };
}

int remark_read_node(struct reader *reader, char *rest, bool is_switch, struct remark *remark)
{
	*remark = empty_remark(reader);
	if (!scan_char(&rest, '#') || !scan_peek(&rest) || starts_facts(rest))
		return read_facts(reader, rest, &remark->lid, remark);

	const bool is_quoted = scan_char(&rest, '"');
	char *end = is_quoted ? find_quoted_end(rest, is_switch) : find_bare_end(rest);

	if (!end)
		return reader_fail_syntax(reader, "description", "# \"node01 HCA-1\"");

	char *facts = *end ? end + 1 : end;

	*end = '\0';
	remark->description = rest;
	return read_facts(reader, facts, &remark->lid, remark);
}

int remark_read_port(struct reader *reader, char *rest, bool has_own_lid, struct remark *remark)
{
	char *opening = strchr(rest, '"'), *comment = strchr(rest, '#');
	char *closing = opening ? find_closing_quote(opening + 1) : NULL;
	char *at = rest, option;
	uint64_t number;

	*remark = empty_remark(reader);
	while (scan_option(&at, &option, &number))
		if (!is_mask_option(option))
			return reader_fail_syntax(reader, "option", "w=2 s=4");
	if (!scan_is_done(&at) && !scan_is_digit(*at) && !starts_facts(at))
		return reader_fail_syntax(reader, "port line", "[1] \"PEER\"[2] # comment");
	if (opening)
		*opening = '\0';

	uint16_t *first_lid = has_own_lid ? &remark->lid : &remark->peer_lid;
	int result = read_facts(reader, rest, first_lid, remark);

	if (result == 0 && comment)
		result = read_facts(reader, comment + 1, first_lid, remark);
	if (result == 0 && closing)
		result = read_facts(reader, closing + 1, &remark->peer_lid, remark);
	return result;
}
