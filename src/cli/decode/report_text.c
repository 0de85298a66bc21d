/* cli/decode/report_text.c: a line per packet, and a table of queue pairs. */
#include "base/clock.h"
#include "cli/decode/report.h"
#include "cli/decode/words.h"
#include "proto/ib/codec.h"
#include "proto/ib/headers.h"
#include "proto/mad/mad.h"
#include "proto/opa/headers.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#define COUNT_WIDTH 7

/* As " psn=7" for BTH_PSN. An immediate's or an IETH's field keeps its header's name. */
static void print_field(const struct header *header, const struct field *field)
{
	const size_t skipped =
		header->layout->field_count > 1 ? strlen(header->layout->name) + 1 : 0;

	if (!field_fits(*field, header->captured.length))
		return;
	putchar(' ');
	for (const char *letter = field->name + skipped; *letter; letter++)
		putchar(tolower((unsigned char)*letter));
	putchar('=');
	print_field_value(header->captured, *field);
}

static void print_fields(const struct header *header, const struct field *const *fields)
{
	while (*fields)
		print_field(header, *fields++);
}

static void print_flags(const struct header *header, const struct field *const *flags)
{
	for (; *flags; flags++)
		if (field_get(header->captured, **flags))
			print_field(header, *flags);
}

static void print_bth(const struct dissection *dissection)
{
	static const struct field *const always[] = { &BTH_DEST_QPN, &BTH_PSN, NULL };
	static const struct field *const flags[] = { &BTH_SOLICITED, &BTH_ACK_REQUEST, &BTH_FECN,
						     &BTH_BECN, NULL };
	static const struct field *const always_16b[] = { &BTH_16B_DEST_QPN, &BTH_16B_PSN, NULL };
	static const struct field *const flags_16b[] = { &BTH_16B_SOLICITED, &BTH_16B_ACK_REQUEST,
							 NULL };
	static const struct field *const management[] = { &OPA_FM_DEST_QPN, &OPA_FM_SOURCE_QPN,
							  NULL };
	const bool is_16b = dissection->envelope->opa_header == OPA_HEADER_16B;
	const struct header *bth = &dissection->headers.at[0];
	const char *name = opcode_words(dissection);

	if (name)
		printf(" %s", name);
	else
		print_field(bth, is_16b ? &BTH_16B_OPCODE : &BTH_OPCODE);
	if (dissection->envelope->is_management) {
		print_fields(bth, management);
		return;
	}
	print_fields(bth, is_16b ? always_16b : always);
	print_flags(bth, is_16b ? flags_16b : flags);
}

static void print_opa_header(const struct envelope *envelope)
{
	static const struct field *const marks[] = { &OPA_8B_FECN, &OPA_8B_BECN, NULL };

	printf(" %s", opa_header_name(envelope->opa_header));
	/* They lie at the same place in 10B and 16B. */
	if (envelope->opa_header != OPA_HEADER_9B)
		print_flags(&(struct header){ &OPA_8B_LAYOUT, envelope->network }, marks);
}

static void print_headers(const struct dissection *dissection)
{
	const struct mad_description *mad = dissection->mad;

	if (dissection->envelope->opa_header)
		print_opa_header(dissection->envelope);
	if (dissection->headers.count)
		print_bth(dissection);
	if (mad) {
		const struct layout *layout = mad->body ?: &MAD_LAYOUT;

		printf(" %s", mad->name);
		print_fields(&(struct header){ layout, dissection_header(dissection, layout) },
			     mad->highlights);
		return;
	}
	for (size_t i = 1; i < dissection->headers.count; i++) {
		const struct header *header = &dissection->headers.at[i];

		for (size_t j = 0; j < header->layout->field_count; j++)
			print_field(header, header->layout->fields[j]);
	}
	if (dissection->has_packet && !dissection->hides_more &&
	    opcode_has(dissection->packet.opcode, HAS_PAYLOAD))
		printf(" bytes=%u", dissection->packet.payload_bytes);
}

static void print_remarks(const struct dissection *dissection, const char *remark)
{
	const char *const remarks[] = {
		syndrome_words(dissection),
		remark,
		dissection->icrc == CRC_BAD ? "bad ICRC" : NULL,
		dissection->vcrc == CRC_BAD ? "bad VCRC" : NULL,
		dissection->is_cut ? "cut by the snap length, CRC unchecked" : NULL,
		dissection->hides_more ? "offloaded: more packets follow unseen" : NULL,
	};

	for (size_t i = 0; i < ARRAY_SIZE(remarks); i++)
		if (remarks[i])
			printf(" [%s]", remarks[i]);
	if (dissection->error)
		printf(" [malformed: %s]", packet_error_text(dissection->error));
}

static void print_packet(const struct summary *summary, const struct dissection *dissection,
			 const char *remark)
{
	const struct record *record = dissection->record;
	const double seconds = (double)record->time.tv_sec - (double)summary->start.tv_sec +
			       (double)(record->time.tv_nsec - summary->start.tv_nsec) / NS_PER_S;
	char from[INET6_ADDRSTRLEN], to[INET6_ADDRSTRLEN];

	printf("%5" PRIu64, record->number);
	if (dissection->segment_count > 1)
		printf(".%u", dissection->segment.index + 1);
	printf(" %10.6f %s > %s", seconds, address_text(&dissection->envelope->source, from),
	       address_text(&dissection->envelope->destination, to));
	for (size_t i = 0; i < dissection->cargo->vlan_count; i++)
		printf(" vlan=%u", dissection->cargo->vlans[i]);
	print_headers(dissection);
	print_remarks(dissection, remark);
	putchar('\n');
}

static int count_width(enum flow_count count)
{
	return count == FLOW_BYTES ? 2 * COUNT_WIDTH
				   : MAX(COUNT_WIDTH, (int)strlen(flow_count_names[count]));
}

static void print_flows(const struct flows *flows)
{
	char from[INET6_ADDRSTRLEN], to[INET6_ADDRSTRLEN];
	int width = 0;

	for (const struct flow *flow = flows->first; flow; flow = flow->next) {
		width = MAX(width, (int)strlen(address_text(&flow->source, from)));
		width = MAX(width, (int)strlen(address_text(&flow->destination, to)));
	}
	printf("\n%-*s  %-*s  %-8s  %-4s", width, "from", width, "to", "qp", "type");
	for (enum flow_count i = 0; i < FLOW_COUNTS; i++)
		printf(" %*s", count_width(i), flow_count_names[i]);
	putchar('\n');
	for (const struct flow *flow = flows->first; flow; flow = flow->next) {
		printf("%-*s  %-*s  0x%06x  %-4.*s", width, address_text(&flow->source, from),
		       width, address_text(&flow->destination, to), flow->key.number,
		       transport_name_length(flow), flow->opcode_name);
		for (enum flow_count i = 0; i < FLOW_COUNTS; i++)
			printf(" %*" PRIu64, count_width(i), flow->counts[i]);
		putchar('\n');
	}
}

static void print_summary(const struct summary *summary)
{
	const struct totals *totals = &summary->totals;

	if (summary->flows.first)
		print_flows(&summary->flows);
	printf("%spackets %" PRIu64 ", bad CRC %" PRIu64 ", CRC unchecked %" PRIu64
	       ", malformed %" PRIu64 "; records %" PRIu64 ", skipped as other traffic %" PRIu64
	       "\n",
	       totals->packets ? "\n" : "", totals->packets, totals->bad_crc, totals->unchecked,
	       totals->malformed, summary->source->records, totals->skipped);
}

const struct report text_report = { "", print_packet, print_summary };
