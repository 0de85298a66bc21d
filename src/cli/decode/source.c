#include "cli/decode/source.h"

#include "base/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <pcap/pcap.h>
#include <sys/stat.h>
#include <unistd.h>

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
