/* net/capture_record.h: how packets look in a pcap file. */
#pragma once

#include "proto/field.h"
#include "proto/ib/packet.h"
#include "proto/ib/sizes.h"

/* A file has one link type. ERF, the only one for InfiniBand, can hold Ethernet frames too. */
enum capture_format {
	CAPTURE_ETHERNET,
	CAPTURE_ERF,
};

#define CAPTURE_RECORD_MAX (64 + PACKET_BYTES_MAX)

/* These write at most CAPTURE_RECORD_MAX bytes, and return how many. */
size_t capture_record_preamble(enum capture_format format, uint8_t *to);
/* 0 for a packet that the format cannot hold. */
size_t capture_record_packet(enum capture_format format, const struct packet *packet,
			     struct timespec time, uint8_t *to);

/* How many bytes of `records` belong to packets that end within the first `limit`. */
size_t capture_record_boundary(const uint8_t *records, size_t limit);
