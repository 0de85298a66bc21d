/* cli/commands/decode/capture_file.c: reads the records of pcap and pcapng files. */
#include "base/clock.h"
#include "cli/commands/decode/decode.h"

#include <errno.h>
#include <inttypes.h>
#include <pcap/pcap.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define PCAPNG_FIRST_BYTE 0x0a
enum {
	BLOCK_INTERFACE = 1,
	BLOCK_OLD_PACKET = 2,
	BLOCK_SIMPLE_PACKET = 3,
	BLOCK_PACKET = 6,
	BLOCK_SECTION = 0x0a0d0d0a,
	BYTE_ORDER_MAGIC = 0x1a2b3c4d,

	BLOCK_HEAD = 8, /* the type and the length */
	BLOCK_TAIL = 4, /* the length again */
	BLOCK_MIN = BLOCK_HEAD + BLOCK_TAIL,
	BLOCK_MAX = 16 << 20,
	INTERFACES_MAX = 65536, /* in a section */
	/* These are the sizes of the fixed parts of the blocks' bodies. */
	INTERFACE_SIZE = 8,
	PACKET_SIZE = 20,
	SIMPLE_PACKET_SIZE = 4,

	OPTION_HEAD = 4,
	OPTION_TIME_RESOLUTION = 9,
	OPTION_TIME_OFFSET = 14,
	RESOLUTION_IS_BINARY = 0x80,
};

struct pcapng_interface {
	uint32_t link_type, snap_length;
	uint64_t ticks_per_s, offset_s;
};

/* Reads a number in the section's byte order. What lies outside `from` reads as 0. */
static uint64_t number_at(const struct pcapng *reader, struct bytes from, size_t at, size_t size)
{
	uint64_t value = 0;

	for (size_t i = 0; i < size && at + size <= from.length; i++)
		value = value << 8 | from.data[at + (reader->is_big_endian ? i : size - 1 - i)];
	return value;
}

static uint32_t word_at(const struct pcapng *reader, struct bytes from, size_t at)
{
	return (uint32_t)number_at(reader, from, at, sizeof(uint32_t));
}

static enum record_result damaged(struct error *err, const char *cause)
{
	fail(err, EBADMSG, "%s", cause);
	return RECORD_DAMAGED;
}

/* Reads on, until the block's bytes from `have` up to `want` are there. */
static enum record_result fill(struct pcapng *reader, FILE *file, size_t have, size_t want,
			       struct error *err)
{
	if (want > reader->block_capacity) {
		uint8_t *larger = realloc(reader->block, want);

		if (!larger)
			return damaged(err, strerror(ENOMEM));
		reader->block = larger;
		reader->block_capacity = want;
	}
	have += fread(reader->block + have, 1, want - have, file);
	if (have == want)
		return RECORD_READ;
	if (ferror(file))
		return damaged(err, strerror(errno));
	return have ? RECORD_CUT_OFF : RECORD_END;
}

static bool begin_section(struct pcapng *reader, struct bytes start)
{
	if (word_at(reader, start, BLOCK_HEAD) != BYTE_ORDER_MAGIC)
		reader->is_big_endian = !reader->is_big_endian;
	reader->has_section = word_at(reader, start, BLOCK_HEAD) == BYTE_ORDER_MAGIC;
	reader->interface_count = 0;
	return reader->has_section;
}

static enum record_result read_block(struct pcapng *reader, FILE *file, struct bytes *block,
				     struct error *err)
{
	enum record_result result = fill(reader, file, 0, BLOCK_MIN, err);

	if (result != RECORD_READ)
		return result;
	*block = (struct bytes){ reader->block, BLOCK_MIN };
	if (word_at(reader, *block, 0) == BLOCK_SECTION ? !begin_section(reader, *block)
							: !reader->has_section)
		return damaged(err, "a section's header is missing");

	const uint32_t length = word_at(reader, *block, 4);

	if (length < BLOCK_MIN || length > BLOCK_MAX || length % 4)
		return damaged(err, "a block has an impossible length");
	result = fill(reader, file, BLOCK_MIN, length, err);
	*block = (struct bytes){ reader->block, length };
	if (result == RECORD_READ && word_at(reader, *block, length - BLOCK_TAIL) != length)
		return damaged(err, "a block's two lengths differ");
	return result;
}

/* Returns 0 if the resolution is too fine for 64 bits. */
static uint64_t ticks_per_s(uint8_t resolution)
{
	const uint64_t base = resolution & RESOLUTION_IS_BINARY ? 2 : 10;
	uint64_t ticks = 1;

	for (int i = 0; i < (resolution & ~RESOLUTION_IS_BINARY); i++)
		if (__builtin_mul_overflow(ticks, base, &ticks))
			return 0;
	return ticks;
}

static void read_options(const struct pcapng *reader, struct bytes options,
			 struct pcapng_interface *interface)
{
	while (options.length > OPTION_HEAD) {
		const uint64_t code = number_at(reader, options, 0, 2);

		if (code == OPTION_TIME_RESOLUTION)
			interface->ticks_per_s = ticks_per_s(options.data[OPTION_HEAD]);
		else if (code == OPTION_TIME_OFFSET)
			interface->offset_s = number_at(reader, options, OPTION_HEAD, 8);
		options = bytes_after(options,
				      OPTION_HEAD + align_up(number_at(reader, options, 2, 2), 4));
	}
}

static enum record_result add_interface(struct pcapng *reader, struct bytes body, struct error *err)
{
	struct pcapng_interface interface = {
		.link_type = (uint32_t)number_at(reader, body, 0, 2),
		.snap_length = word_at(reader, body, 4),
		.ticks_per_s = 1000000,
	};

	read_options(reader, bytes_after(body, INTERFACE_SIZE), &interface);
	if (body.length < INTERFACE_SIZE || !interface.ticks_per_s)
		return damaged(err, "an interface's description makes no sense");
	if (reader->interface_count == INTERFACES_MAX)
		return damaged(err, "a section describes over 65536 interfaces");
	if (reader->interface_count == reader->interface_capacity) {
		const size_t capacity = 2 * reader->interface_capacity + 1;
		void *larger = reallocarray(reader->interfaces, capacity, sizeof(interface));

		if (!larger)
			return damaged(err, strerror(ENOMEM));
		reader->interfaces = larger;
		reader->interface_capacity = capacity;
	}
	reader->interfaces[reader->interface_count++] = interface;
	return RECORD_READ;
}

static struct timespec time_of(const struct pcapng_interface *interface, uint64_t ticks)
{
	const __uint128_t fraction = ticks % interface->ticks_per_s;

	return (struct timespec){
		.tv_sec = (time_t)(ticks / interface->ticks_per_s + interface->offset_s),
		.tv_nsec = (long)(fraction * NS_PER_S / interface->ticks_per_s),
	};
}

static enum record_result read_packet_block(const struct pcapng *reader, uint32_t type,
					    struct bytes body, struct record *record,
					    struct error *err)
{
	const bool is_simple = type == BLOCK_SIMPLE_PACKET;
	const size_t head = is_simple ? SIMPLE_PACKET_SIZE : PACKET_SIZE;
	const uint64_t index =
		is_simple ? 0 : number_at(reader, body, 0, type == BLOCK_OLD_PACKET ? 2 : 4);

	if (index >= reader->interface_count)
		return damaged(err, "a packet names an interface that the file does not describe");

	const struct pcapng_interface *interface = &reader->interfaces[index];
	const uint32_t original = word_at(reader, body, head - 4);
	const uint32_t limit = interface->snap_length ? interface->snap_length : UINT32_MAX;
	const size_t captured = is_simple ? MIN(original, limit) : word_at(reader, body, 12);

	if (head + captured > body.length)
		return damaged(err, "a packet is longer than its block");
	*record = (struct record){
		.interface = (uint32_t)index,
		.link_type = interface->link_type,
		.captured = { body.data + head, captured },
		.missing = original - MIN(original, captured),
	};
	if (!is_simple)
		record->time = time_of(interface, (uint64_t)word_at(reader, body, 4) << 32 |
							  word_at(reader, body, 8));
	return RECORD_READ;
}

/* Reads the first section's header. Gives RECORD_READ if there is one. */
static enum record_result pcapng_begin(struct pcapng *reader, FILE *file, struct error *err)
{
	struct bytes block = { 0 };
	const enum record_result result = read_block(reader, file, &block, err);

	reader->offset = block.length;
	return result;
}

/* Fills all of the record but its number. */
static enum record_result pcapng_next(struct pcapng *reader, FILE *file, struct record *record,
				      struct error *err)
{
	for (;;) {
		struct bytes block;
		enum record_result result = read_block(reader, file, &block, err);

		if (result != RECORD_READ)
			return result;

		const uint32_t type = word_at(reader, block, 0);
		const struct bytes body = { block.data + BLOCK_HEAD, block.length - BLOCK_MIN };
		const bool is_packet = type == BLOCK_PACKET || type == BLOCK_SIMPLE_PACKET ||
				       type == BLOCK_OLD_PACKET;

		if (is_packet)
			result = read_packet_block(reader, type, body, record, err);
		else if (type == BLOCK_INTERFACE)
			result = add_interface(reader, body, err);
		if (result != RECORD_READ)
			return result;
		reader->offset += block.length;
		if (is_packet)
			return RECORD_READ;
	}
}

static void pcapng_release(struct pcapng *reader)
{
	free(reader->block);
	free(reader->interfaces);
}

#define PCAP_RECORD_HEAD 16

static const struct compression {
	int first_byte;
	const char *program;
} compressions[] = { { 0x1f, "zcat" }, { 0x28, "zstdcat" }, { 0xfd, "xzcat" }, { 0x04, "lz4cat" } };

static int refuse(const struct source *source, int first_byte, const char *cause, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(compressions); i++)
		if (compressions[i].first_byte == first_byte)
			return fail(err, EBADMSG,
				    "%s is not a pcap or pcapng capture, and seems compressed; "
				    "try `%s FILE | verbfab decode -`",
				    source->name, compressions[i].program);
	return fail(err, EBADMSG,
		    "%s is not a pcap or pcapng capture (%s); make one with `verbfab run --capture "
		    "FILE` or `tcpdump -w FILE`, or convert this one with `editcap`",
		    source->name, feof(source->file) ? "too short for a file header" : cause);
}

static int read_header(struct source *source, struct error *err)
{
	char cause[PCAP_ERRBUF_SIZE];
	const int first_byte = getc(source->file);

	if (ferror(source->file))
		return fail(err, EIO, "cannot read %s: %s; name a capture file", source->name,
			    strerror(errno));
	if (first_byte == EOF)
		return refuse(source, first_byte, NULL, err);
	(void)ungetc(first_byte, source->file);
	if (first_byte == PCAPNG_FIRST_BYTE) {
		if (pcapng_begin(&source->pcapng, source->file, NULL) != RECORD_READ)
			return refuse(source, first_byte, "unknown file format", err);
		return 0;
	}
	source->pcap = pcap_fopen_offline_with_tstamp_precision(source->file,
								PCAP_TSTAMP_PRECISION_NANO, cause);
	source->offset = sizeof(struct pcap_file_header);
	return source->pcap ? 0 : refuse(source, first_byte, cause, err);
}

int source_open(struct source *source, const char *path, struct error *err)
{
	const bool is_stdin = strcmp(path, "-") == 0;
	struct stat status;

	*source = (struct source){ .name = is_stdin ? "the standard input" : path };
	if (is_stdin && isatty(STDIN_FILENO))
		return fail(err, EINVAL, "the standard input is a terminal; pipe a capture in");
	source->file = is_stdin ? stdin : fopen(path, "rbe");
	if (!source->file)
		return fail(err, EIO, "cannot open %s: %s; check the name and its permissions",
			    path, strerror(errno));
	source->is_live = fstat(fileno(source->file), &status) || !S_ISREG(status.st_mode);
	source->bytes = source->is_live ? 0 : (uint64_t)status.st_size;
	return read_header(source, err);
}

static enum record_result next_of_pcap(struct source *source, struct record *record,
				       struct error *err)
{
	struct pcap_pkthdr *header;
	const uint8_t *data;
	const int status = pcap_next_ex(source->pcap, &header, &data);

	if (status == PCAP_ERROR_BREAK)
		return RECORD_END;
	if (status != 1) {
		fail(err, EBADMSG, "%s", pcap_geterr(source->pcap));
		return feof(source->file) ? RECORD_CUT_OFF : RECORD_DAMAGED;
	}
	*record = (struct record){
		.time = { header->ts.tv_sec, (long)((uint32_t)header->ts.tv_usec % NS_PER_S) },
		.link_type = (uint32_t)pcap_datalink(source->pcap),
		.captured = { data, header->caplen },
		.missing = header->len - MIN(header->len, header->caplen),
	};
	source->offset += PCAP_RECORD_HEAD + header->caplen;
	return RECORD_READ;
}

enum record_result source_next(struct source *source, struct record *record, struct error *err)
{
	struct error cause;
	const enum record_result result =
		source->pcap ? next_of_pcap(source, record, &cause)
			     : pcapng_next(&source->pcapng, source->file, record, &cause);

	if (!source->pcap)
		source->offset = source->pcapng.offset;
	if (result == RECORD_READ)
		record->number = ++source->records;
	else if (result == RECORD_CUT_OFF)
		fail(err, EBADMSG,
		     "%s is cut off: it is whole up to byte %" PRIu64 ", after %" PRIu64
		     " records; if it is still being written or copied, decode it again later",
		     source->name, source->offset, source->records);
	else if (result == RECORD_DAMAGED)
		fail(err, EBADMSG,
		     "%s is damaged at byte %" PRIu64 ", after %" PRIu64
		     " records (%s); copy or capture it again to see the rest",
		     source->name, source->offset, source->records, cause.text);
	return result;
}

void source_close(struct source *source)
{
	if (source->pcap)
		pcap_close(source->pcap);
	else if (source->file && source->file != stdin)
		(void)fclose(source->file);
	pcapng_release(&source->pcapng);
}
