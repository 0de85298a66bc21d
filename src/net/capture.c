#include "net/capture.h"

#include "base/clock.h"
#include "core/registry.h"
#include "proto/ib/codec.h"
#include "proto/ib/headers.h"

#include <errno.h>
#include <pcap/pcap.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#define PCAP_MAGIC UINT32_C(0xa1b2c3d4)
#define PCAP_NANOSECOND_MAGIC UINT32_C(0xa1b23c4d)

/* As in a file: libpcap's pcap_pkthdr has the host's wider times. Its writer is of no use here,
 * because it blocks and cannot say where a failed write ended. */
struct record_header {
	uint32_t seconds, ticks, captured_bytes, wire_bytes;
};

enum {
	ERF_TYPE_ETHERNET = 2,
	ERF_TYPE_INFINIBAND = 21,
	ERF_TYPE_OMNI_PATH = 29,
	ERF_ETHERNET_PAD = 2,
};

/* In an ERF header, only the time is little-endian. */
#define ERF_FIELDS(X)                                                                              \
	X(ERF_TIME, 0, 0, 64, HEX)                                                                 \
	X(ERF_TYPE, 8, 1, 7, DECIMAL)                                                              \
	X(ERF_VARYING_LENGTH, 9, 5, 1, DECIMAL)                                                    \
	X(ERF_RECORD_LENGTH, 10, 0, 16, DECIMAL)                                                   \
	X(ERF_WIRE_LENGTH, 14, 0, 16, DECIMAL)
DEFINE_LAYOUT(ERF, 16);

size_t capture_record_preamble(struct capture_style style, uint8_t *to)
{
	const struct pcap_file_header header = {
		.magic = style.has_nanoseconds ? PCAP_NANOSECOND_MAGIC : PCAP_MAGIC,
		.version_major = PCAP_VERSION_MAJOR,
		.version_minor = PCAP_VERSION_MINOR,
		.snaplen = UINT16_MAX,
		.linktype = style.format == CAPTURE_ERF ? DLT_ERF : DLT_EN10MB,
	};

	memcpy(to, &header, sizeof(header));
	return sizeof(header);
}

/* 9B as a host sees it, which is the form that Wireshark knows. */
static size_t write_subnet_packet(const struct packet *packet, uint8_t *to)
{
	const size_t length =
		packet_encode(packet, (struct writable_bytes){ to, PACKET_BYTES_MAX });

	if (packet->network.opa_header != OPA_HEADER_9B)
		return length;
	memmove(to, to + OPA_9B_LINK_BYTES, length - OPA_9B_LINK_BYTES);
	return length - OPA_9B_LINK_BYTES;
}

static uint8_t erf_type(const struct network_header *network)
{
	if (framing_is_roce(network->framing))
		return ERF_TYPE_ETHERNET;
	return network->opa_header ? ERF_TYPE_OMNI_PATH : ERF_TYPE_INFINIBAND;
}

static size_t write_erf(const struct packet *packet, struct timespec time, uint8_t *to)
{
	const bool roce = framing_is_roce(packet->network.framing);
	const size_t size = ERF_LAYOUT.size + (roce ? ERF_ETHERNET_PAD : 0);
	const struct writable_bytes header = { memset(to, 0, size), size };
	const size_t length = roce ? packet_encode_ethernet(packet, to + size)
				   : write_subnet_packet(packet, to + size);
	const uint64_t fraction = ((uint64_t)time.tv_nsec << 32) / NS_PER_S;

	field_set(header, ERF_TIME, __builtin_bswap64((uint64_t)time.tv_sec << 32 | fraction));
	field_set(header, ERF_TYPE, erf_type(&packet->network));
	field_set(header, ERF_VARYING_LENGTH, 1);
	field_set(header, ERF_RECORD_LENGTH, size + length);
	field_set(header, ERF_WIRE_LENGTH, length);
	return size + length;
}

/* Puts the header before a frame that has been written. */
static size_t finish_record(struct capture_style style, size_t length, struct timespec time,
			    uint8_t *to)
{
	const struct record_header header = { (uint32_t)time.tv_sec,
					      (uint32_t)((uint64_t)time.tv_nsec /
							 (style.has_nanoseconds ? 1 : NS_PER_US)),
					      (uint32_t)length, (uint32_t)length };

	memcpy(to, &header, sizeof(header));
	return sizeof(header) + length;
}

size_t capture_record_packet(struct capture_style style, const struct packet *packet,
			     struct timespec time, uint8_t *to)
{
	uint8_t *const frame = to + sizeof(struct record_header);

	assert(packet_bytes(packet) <= PACKET_BYTES_MAX);
	return finish_record(style,
			     style.format == CAPTURE_ERF ? write_erf(packet, time, frame)
							 : packet_encode_ethernet(packet, frame),
			     time, to);
}

size_t capture_record_pause(struct capture_style style, const struct pause_frame *pause,
			    struct timespec time, uint8_t *to)
{
	return finish_record(style, pause_encode(pause, to + sizeof(struct record_header)), time,
			     to);
}

/* How many bytes of `records` belong to packets that end within the first `limit`. */
static size_t capture_record_boundary(const uint8_t *records, size_t limit)
{
	struct record_header header;
	size_t end = 0;

	while (end + sizeof(header) <= limit) {
		memcpy(&header, records + end, sizeof(header));
		if (end + sizeof(header) + header.captured_bytes > limit)
			break;
		end += sizeof(header) + header.captured_bytes;
	}
	return end;
}

/* Only a pipe whose reader lags ever touches more than a batch of this. */
#define BACKLOG_BYTES (64 << 20)
#define BATCH_BYTES (256 << 10)
#define READER_PATIENCE_MS 2000

static const char SLOW_READER[] = "its reader is too slow; capture to a file instead";

static bool capture_file_has_backlog(const struct capture_file *file)
{
	return file->begin < file->end;
}

static void await_room(struct capture_file *file, bool awaits)
{
	if (awaits && !file->awaits_room)
		awaits = loop_add(file->loop, &file->watch, EPOLLOUT) == 0;
	else if (!awaits && file->awaits_room)
		loop_remove(file->loop, &file->watch);
	file->awaits_room = awaits;
}

static void disconnect(struct capture_file *file)
{
	await_room(file, false);
	if (file->watch.fd >= 0)
		close(file->watch.fd);
	free(file->backlog);
	file->watch.fd = -1;
	file->backlog = NULL;
	file->begin = file->end = 0;
}

static void stop(struct capture_file *file, const char *why)
{
	if (file->stopped)
		return;
	file->stopped = why;
	log_warning("the capture to %s has stopped, but traffic goes on: %s", file->name, why);
	timer_arm_after(&file->loop->timers, file->flush, 0);
}

static const char *explain_failure(int code)
{
	switch (code) {
	case ENOSPC:
		return "the disk is full (no space left on device); make room, or choose another "
		       "file";
	case EDQUOT:
		return "the disk quota is used up; make room, or choose another file";
	case EFBIG:
		return "the file is too large; raise `ulimit -f`, or capture less";
	case EPIPE:
		return "its reader has gone";
	default:
		return strerror(code);
	}
}

/* Readers reject a file that ends inside a packet. A regular file's backlog begins with one, or
 * is the preamble alone. */
static void cut_torn_packet(struct capture_file *file)
{
	if (!S_ISREG(file->identity.st_mode))
		return;
	file->written_bytes -= file->begin;
	if (file->written_bytes)
		file->written_bytes += capture_record_boundary(file->backlog, file->begin);
	if (ftruncate(file->watch.fd, (off_t)file->written_bytes))
		log_warning("%s may end inside a packet: %m", file->name);
}

/* Writes what it can without waiting. */
static void capture_file_flush(struct capture_file *file)
{
	while (capture_file_has_backlog(file)) {
		const ssize_t count =
			write(file->watch.fd, file->backlog + file->begin, file->end - file->begin);

		if (count < 0 && errno == EAGAIN) {
			await_room(file, true);
			return;
		}
		if (count <= 0) {
			stop(file, explain_failure(count ? errno : ENOSPC));
			cut_torn_packet(file);
			break;
		}
		file->begin += (size_t)count;
		file->written_bytes += (size_t)count;
	}
	file->begin = file->end = 0;
	await_room(file, false);
	if (file->stopped)
		disconnect(file);
}

static void room_came(struct watch *watch, uint32_t events UNUSED)
{
	struct capture_file *file = container_of(watch, struct capture_file, watch);

	timer_arm_after(&file->loop->timers, file->flush, 0);
}

/* Moving up no more than has been written keeps the cost for each byte constant. */
static bool make_room(struct capture_file *file)
{
	if (file->begin && file->begin >= file->end - file->begin) {
		file->end -= file->begin;
		memmove(file->backlog, file->backlog + file->begin, file->end);
		file->begin = 0;
	}
	return BACKLOG_BYTES - file->end >= CAPTURE_RECORD_MAX;
}

/* Where the next record goes. NULL if the file takes no more. */
static uint8_t *capture_file_next(struct capture_file *file)
{
	if (!file->holders || file->stopped)
		return NULL;
	if (make_room(file))
		return file->backlog + file->end;
	stop(file, SLOW_READER);
	return NULL;
}

static void capture_file_add(struct capture_file *file, size_t record_bytes)
{
	file->end += record_bytes;
	if (file->end >= BATCH_BYTES && !file->awaits_room)
		capture_file_flush(file);
	else if (!timer_armed(file->flush))
		timer_arm_after(&file->loop->timers, file->flush, 0);
}

static int claim(int fd, const char *name, struct stat *identity, struct error *err)
{
	if (fstat(fd, identity))
		return fail(err, errno, "cannot examine %s: %m", name);
	if (S_ISCHR(identity->st_mode))
		return 0;
	if (flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
		return fail(err, EINVAL,
			    "%s is locked, as by another fabric's capture; choose another file",
			    name);
	if (S_ISREG(identity->st_mode) && ftruncate(fd, 0))
		return fail(err, errno, "cannot empty %s: %m; choose another file", name);
	return 0;
}

/* Waits for a reader that still takes data, but not beyond the deadline. */
static void capture_file_close(struct capture_file *file, uint64_t deadline_ns)
{
	struct pollfd room = { .fd = file->watch.fd, .events = POLLOUT };

	capture_file_flush(file);
	while (capture_file_has_backlog(file) && clock_now_ns() < deadline_ns &&
	       poll(&room, 1, READER_PATIENCE_MS) > 0)
		capture_file_flush(file);
	if (capture_file_has_backlog(file))
		stop(file, SLOW_READER);
	disconnect(file);
	free(file->name);
	free(file);
}

/* Takes over `fd`, and empties a regular file. NULL on failure. */
static struct capture_file *capture_file_open(struct loop *loop, struct timer *flush, int fd,
					      const char *name, struct capture_style style,
					      struct error *err)
{
	struct capture_file *file = malloc(sizeof(*file));

	if (!file) {
		close(fd);
		fail(err, ENOMEM, "out of memory for the capture");
		return NULL;
	}
	*file = (struct capture_file){ .name = strdup(name),
				       .loop = loop,
				       .flush = flush,
				       .watch = { fd, room_came },
				       .style = style,
				       .backlog = malloc(BACKLOG_BYTES) };
	if (!file->name || !file->backlog) {
		fail(err, ENOMEM, "out of memory for the capture");
	} else if (claim(fd, name, &file->identity, err) == 0) {
		file->end = capture_record_preamble(style, file->backlog);
		capture_file_flush(file);
		return file;
	}
	capture_file_close(file, 0);
	return NULL;
}

/* Well within the time for which a command waits for the fabric's end. */
#define DRAIN_NS (5 * NS_PER_S)

struct capture {
	struct loop *loop;
	struct fabric *fabric;
	struct list files;
	struct timer flush;
	bool is_active;
	uint64_t last_ns; /* the time of the last packet */
};

void capture_flush(struct capture *capture)
{
	const bool was_active = capture->is_active;

	capture->is_active = false;
	list_for_each(file, &capture->files, struct capture_file, link) {
		capture_file_flush(file);
		capture->is_active |= file->holders && !file->stopped;
		if (!file->holders && !capture_file_has_backlog(file)) {
			list_remove(&file->link);
			capture_file_close(file, 0);
		}
	}
	if (capture->is_active == was_active)
		return;
	capture->fabric->registry->view.root->is_captured = capture->is_active;
	registry_reroute(capture->fabric->registry);
}

static void attend(struct timer *timer)
{
	capture_flush(container_of(timer, struct capture, flush));
}

struct capture *capture_create(struct loop *loop, struct fabric *fabric)
{
	struct capture *capture = malloc(sizeof(*capture));

	if (!capture)
		return NULL;
	*capture = (struct capture){ .loop = loop, .fabric = fabric };
	list_init(&capture->files);
	timer_init(&capture->flush, attend);
	return capture;
}

void capture_destroy(struct capture *capture)
{
	const uint64_t deadline_ns = clock_now_ns() + DRAIN_NS;

	list_for_each(file, &capture->files, struct capture_file, link)
		capture_file_close(file, deadline_ns);
	timer_cancel(&capture->loop->timers, &capture->flush);
	free(capture);
}

static struct capture_file *find_open(const struct capture *capture, int fd)
{
	struct stat identity;

	if (fstat(fd, &identity))
		return NULL;
	list_for_each(file, &capture->files, struct capture_file, link)
		if (!file->stopped && file->identity.st_dev == identity.st_dev &&
		    file->identity.st_ino == identity.st_ino)
			return file;
	return NULL;
}

struct capture_file *capture_hold(struct capture *capture, int fd, const char *name,
				  struct error *err)
{
	struct capture_file *file = find_open(capture, fd);

	if (file) {
		close(fd);
	} else {
		const struct fabric *fabric = capture->fabric;
		const struct capture_style style = { fabric->link_layer->capture_format,
						     .has_nanoseconds =
							     fabric->registry->is_timed };

		file = capture_file_open(capture->loop, &capture->flush, fd, name, style, err);
		if (!file)
			return NULL;
		list_append(&capture->files, &file->link);
	}
	file->holders++;
	capture_flush(capture);
	return file;
}

void capture_release(struct capture *capture, struct capture_file *file)
{
	file->holders--;
	capture_flush(capture);
}

const struct list *capture_files(const struct capture *capture)
{
	return &capture->files;
}

bool capture_is_active(const struct capture *capture)
{
	return capture->is_active;
}

static struct timespec time_of_day(const struct capture *capture)
{
	return timespec_from_ns(registry_time_of_day_ns(capture->fabric->registry));
}

static void record_packets(struct capture *capture, const struct packet *packets, uint32_t count,
			   uint64_t time_ns)
{
	const struct timespec time = timespec_from_ns(time_ns);
	uint8_t *to;

	capture->last_ns = time_ns;
	list_for_each(file, &capture->files, struct capture_file, link)
		for (uint32_t i = 0; i < count && (to = capture_file_next(file)); i++)
			capture_file_add(file,
					 capture_record_packet(file->style, &packets[i], time, to));
}

void capture_packets(struct capture *capture, const struct packet *packets, uint32_t count)
{
	if (!capture->is_active)
		return;

	struct registry *registry = capture->fabric->registry;

	taps_catch_up(registry);
	record_packets(capture, packets, count, registry_time_of_day_ns(registry));
}

/* A packet that comes late still follows those in the file. */
void capture_carried(struct device *from, uint8_t port, struct packet *packet,
		     uint64_t time_of_day_ns)
{
	struct capture *capture = from->node->fabric->capture;

	fabric_complete_packet((struct endpoint){ from, port }, packet);
	record_packets(capture, packet, 1, MAX(time_of_day_ns, capture->last_ns));
}

void capture_pause(struct capture *capture, const struct pause_frame *pause)
{
	if (!capture->is_active)
		return;

	const struct timespec now = time_of_day(capture);

	list_for_each(file, &capture->files, struct capture_file, link) {
		uint8_t *const to = capture_file_next(file);

		if (to)
			capture_file_add(file, capture_record_pause(file->style, pause, now, to));
	}
}
