/* cli/decode/report_json.c: one JSON object, with each packet on a line as soon as it is read.
 * Every string is verbfab's own or a number's, so none needs escaping. */
#include "cli/decode/report.h"
#include "cli/decode/words.h"
#include "proto/ib/codec.h"
#include "proto/opa/headers.h"

#include <inttypes.h>
#include <stdio.h>

/* Wider numbers are strings, since many readers of JSON would round them. */
#define NUMBER_BITS_MAX 32

static const char *const verdicts[] = {
	[CRC_UNCHECKED] = "unchecked",
	[CRC_GOOD] = "good",
	[CRC_BAD] = "bad",
};

static void print_text(const char *key, const char *text)
{
	if (text)
		printf(",\"%s\":\"%s\"", key, text);
}

static void print_number(const char *key, uint64_t number)
{
	printf(",\"%s\":%" PRIu64, key, number);
}

static void print_addresses(const struct address *source, const struct address *destination)
{
	char text[INET6_ADDRSTRLEN];

	print_text("source", address_text(source, text));
	print_text("destination", address_text(destination, text));
}

static void print_field(struct bytes from, struct field field)
{
	printf("\"%s\":", field.name);
	if (field.kind <= FIELD_HEX && field.width <= NUMBER_BITS_MAX) {
		printf("%u", field_get32(from, field));
		return;
	}
	putchar('"');
	print_field_value(from, field);
	putchar('"');
}

static void print_fields(const struct header_list *list, size_t *printed)
{
	for (const struct header *header = list->at; header < list->at + list->count; header++) {
		for (size_t i = 0; i < header->layout->field_count; i++) {
			const struct field field = *header->layout->fields[i];

			if (!field_fits(field, header->captured.length))
				continue;
			if ((*printed)++)
				putchar(',');
			print_field(header->captured, field);
		}
	}
}

static void print_origin(const struct dissection *dissection)
{
	const struct record *record = dissection->record;
	const struct cargo *cargo = dissection->cargo;

	printf("\"record\":%" PRIu64 ",\"time\":\"%lld.%09ld\"", record->number,
	       (long long)record->time.tv_sec, record->time.tv_nsec);
	if (dissection->segment_count > 1)
		print_number("segment", dissection->segment.index + 1);
	print_number("interface", record->interface);
	printf(",\"vlans\":[");
	for (size_t i = 0; i < cargo->vlan_count; i++)
		printf("%s%u", i ? "," : "", cargo->vlans[i]);
	putchar(']');
	print_text("protocol", dissection->envelope->protocol);
	if (dissection->envelope->opa_header)
		print_text("opa_header", opa_header_name(dissection->envelope->opa_header));
	print_addresses(&dissection->envelope->source, &dissection->envelope->destination);
}

static void print_packet(const struct summary *summary, const struct dissection *dissection,
			 const char *remark)
{
	size_t printed = 0;

	printf("%s{", summary->totals.packets ? "," : "");
	print_origin(dissection);
	print_text("opcode", opcode_words(dissection));
	print_text("mad", dissection->mad ? dissection->mad->name : NULL);
	print_text("nak", syndrome_words(dissection));
	print_text("sequence", remark);
	if (dissection->has_packet && !dissection->hides_more)
		print_number("payload_bytes", dissection->packet.payload_bytes);
	print_text("icrc", verdicts[dissection->icrc]);
	print_text("vcrc", dissection->envelope->has_lrh ? verdicts[dissection->vcrc] : NULL);
	print_text("malformed", dissection->error ? packet_error_text(dissection->error) : NULL);
	printf(",\"cut\":%s,\"fields\":{", dissection->is_cut ? "true" : "false");
	print_fields(&dissection->envelope->headers, &printed);
	print_fields(&dissection->headers, &printed);
	puts("}}");
}

static void print_summary(const struct summary *summary)
{
	static const char *const endings[] = {
		[RECORD_END] = "complete",
		[RECORD_CUT_OFF] = "cut off",
		[RECORD_DAMAGED] = "damaged",
	};
	const struct totals *totals = &summary->totals;

	puts("],\"queue_pairs\":[");
	for (const struct flow *flow = summary->flows.first; flow; flow = flow->next) {
		printf("{\"qpn\":%u,\"type\":\"%.*s\"", flow->key.number,
		       transport_name_length(flow), flow->opcode_name);
		print_addresses(&flow->source, &flow->destination);
		for (enum flow_count i = 0; i < FLOW_COUNTS; i++)
			print_number(flow_count_names[i], flow->counts[i]);
		puts(flow->next ? "}," : "}");
	}
	printf("],\"totals\":{\"records\":%" PRIu64, summary->source->records);
	print_number("skipped", totals->skipped);
	print_number("packets", totals->packets);
	print_number("bad_crc", totals->bad_crc);
	print_number("unchecked", totals->unchecked);
	print_number("malformed", totals->malformed);
	putchar('}');
	print_text("ending", endings[summary->ending]);
	print_number("end_offset", summary->source->offset);
	puts("}");
}

const struct report json_report = { "{\"packets\":[\n", print_packet, print_summary };
