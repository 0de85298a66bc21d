/* cli/decode/source.h: gives the records of a pcap or pcapng file, and never seeks. */
#pragma once

#include "cli/decode/pcapng.h"

struct source {
	const char *name; /* for messages */
	FILE *file;
	struct pcap *pcap; /* NULL for pcapng */
	struct pcapng pcapng;
	bool is_live;		  /* no regular file, so the next record may be long in coming */
	uint64_t bytes;		  /* of a regular file */
	uint64_t records, offset; /* how far it has been read in whole records */
};

/* "-" is the standard input. Close the source on failure too. */
int source_open(struct source *source, const char *path, struct error *err);
/* With RECORD_CUT_OFF and RECORD_DAMAGED, `err` says where the file ends. */
enum record_result source_next(struct source *source, struct record *record, struct error *err);
void source_close(struct source *source);
