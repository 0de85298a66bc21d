/* soak-frames stops|kills STRIDE SERVICE_PID: single-steps a victim through an fi_send on usNIC,
 * and halts it at each change that it makes. The service is stopped meanwhile, or it would soon
 * relieve so slow a poster. So a frame that arrives by then has taken the direct path. */
#include "datagram_endpoint.h"
#include "driver/tracer.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define SLOTS 4U
#define SLOT_BYTES (BUFFER_BYTES / SLOTS)
#define MESSAGE_BYTES 1000 /* more than the provider copies by itself */
#define OURS 0xfe	   /* the victim's messages are filled with lower numbers */
#define POISON 0xff
#define WARM_UPS 3
#define SETTLE_US 1000
#define MOST_DETOURS 50

enum cue {
	CUE_NONE,
	CUE_READY,
	CUE_SEND,
	CUE_SENT,
	CUE_COMPLETED
};

static struct {
	struct sockaddr_in receiver;
	_Atomic enum cue cue;
} * shared;

static struct endpoint self;
static struct actor victim;
static pid_t service;
static uint8_t next_message;

static void map_shared(int fd)
{
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	NEED(shared != MAP_FAILED);
}

static void send_filled(fi_addr_t to, uint8_t *buffer, uint8_t filling)
{
	memset(buffer, filling, MESSAGE_BYTES);
	EQUAL(fi_send(self.ep, buffer, MESSAGE_BYTES, self.descriptor, to, buffer), 0);
}

static void expect_nothing(struct fid_cq *cq)
{
	EQUAL(fi_cq_read(cq, &(struct fi_cq_msg_entry){ 0 }, 1), -FI_EAGAIN);
}

/* For each byte of input it sends two messages, and the second must not overtake the first. */
static int play_victim(void)
{
	uint8_t *const first = self.buffers.out, *const second = first + MESSAGE_BYTES;

	NEED(!prctl(PR_SET_PDEATHSIG, SIGKILL));
	map_shared(STDOUT_FILENO);
	endpoint_open(&self, "usnic", NULL);

	const fi_addr_t to = endpoint_meet(&self, &shared->receiver);

	for (uint8_t number; read(STDIN_FILENO, &number, 1) == 1;) {
		for (shared->cue = CUE_READY; shared->cue != CUE_SEND;)
			continue;
		send_filled(to, first, number);
		shared->cue = CUE_SENT;
		send_filled(to, second, number + 1);
		EQUAL(await_success(self.sent).op_context, first);
		EQUAL(await_success(self.sent).op_context, second);
		expect_nothing(self.sent);
		shared->cue = CUE_COMPLETED;
	}
	return 0;
}

static void await_cue(enum cue cue)
{
	for (const double deadline_s = now_s() + PATIENCE_S; shared->cue != cue; usleep(50))
		EXPECT(now_s() < deadline_s, "the victim hangs before cue %d", cue);
}

static void expect_filling(const uint8_t *slot, uint8_t filling)
{
	for (size_t i = 0; i < MESSAGE_BYTES; i++)
		EXPECT(slot[i] == filling, "byte %zu is %u, not %u", i, slot[i], filling);
}

/* Slots are posted in turn, and one that has come back lies poisoned until its next turn. */
static uint32_t posted, received;

static uint8_t *slot_at(uint32_t count)
{
	return self.buffers.in + (size_t)(count % SLOTS) * SLOT_BYTES;
}

static void post_slots(uint32_t count)
{
	for (; posted - received < count; posted++) {
		uint8_t *slot = slot_at(posted);

		expect_filling(slot, POISON);
		EQUAL(fi_recv(self.ep, slot, SLOT_BYTES, self.descriptor, FI_ADDR_UNSPEC, slot), 0);
	}
}

/* Returns the filling of a message that has arrived. */
static uint8_t check_arrival(struct fi_cq_msg_entry entry)
{
	uint8_t *slot = slot_at(received++);
	const uint8_t filling = *slot;

	EQUAL(entry.op_context, slot);
	EQUAL(entry.len, MESSAGE_BYTES);
	expect_filling(slot, filling);
	if (filling != OURS)
		EQUAL(filling, next_message++);
	memset(slot, POISON, MESSAGE_BYTES);
	return filling;
}

static void await_message(uint8_t number)
{
	while (next_message <= number)
		check_arrival(await_success(self.received));
}

static void pass_our_own(void)
{
	static fi_addr_t to = FI_ADDR_NOTAVAIL;

	if (to == FI_ADDR_NOTAVAIL)
		to = endpoint_meet(&self, &self.address);
	send_filled(to, self.buffers.out, OURS);
	await_success(self.sent);
	while (check_arrival(await_success(self.received)) != OURS)
		continue;
}

/* Returns the number of the round's first message. */
static uint8_t begin_round(void)
{
	next_message %= 128;
	post_slots(SLOTS - 1);
	NEED(write(victim.wake_fd, &next_message, 1) == 1);
	await_cue(CUE_READY);
	return next_message;
}

static void end_round(uint8_t first)
{
	await_message(first + 1);
	await_cue(CUE_COMPLETED);
	expect_nothing(self.received);
}

static void start_victim(const char *program, int memory_fd)
{
	int ends[2];

	NEED(!pipe2(ends, O_CLOEXEC) && (victim.pid = fork()) >= 0);
	if (!victim.pid) {
		NEED(dup2(ends[0], STDIN_FILENO) >= 0 && dup2(memory_fd, STDOUT_FILENO) >= 0);
		NEED(!execl(program, program, NULL));
	}
	close(ends[0]);
	victim.wake_fd = ends[1];
	for (int i = 0; i < WARM_UPS; i++) {
		const uint8_t first = begin_round();

		shared->cue = CUE_SEND;
		end_round(first);
		usleep(SETTLE_US);
	}
}

static void kill_victim(void)
{
	NEED(!kill(victim.pid, SIGKILL) && waitpid(victim.pid, NULL, 0) == victim.pid);
	close(victim.wake_fd);
	victim.pid = 0;
	shared->cue = CUE_NONE;
}

enum trial {
	TRIAL_HALTED,
	TRIAL_PASSED, /* the send was over first */
	TRIAL_DETOUR, /* so it was, but it has left the frame to the service */
};

/* Changes count from the first guarded store, by when the doorbell has surely been rung. */
static enum trial run_to_change(struct tracer *tracer, uint32_t changes)
{
	struct fi_cq_msg_entry entry;

	tracer->sequence = 0;
	shared->cue = CUE_SEND;
	while (changes && shared->cue == CUE_SEND)
		changes -= tracer_step(tracer) && tracer->sequence;
	if (!changes)
		return TRIAL_HALTED;
	if (fi_cq_read(self.received, &entry, 1) != 1)
		return TRIAL_DETOUR;
	check_arrival(entry);
	return TRIAL_PASSED;
}

static enum trial interrupt(uint32_t changes, bool kills)
{
	static struct tracer tracer;
	const uint8_t first = begin_round();

	tracer_attach(&tracer, &victim, victim.pid);
	NEED(!kill(service, SIGSTOP));

	const enum trial trial = run_to_change(&tracer, changes);

	NEED(!kill(service, SIGCONT));
	if (kills) {
		kill_victim();
		pass_our_own();
	} else {
		/* Either our frame or the victim's own is the first to wait for it. */
		if (changes % 4 < 2)
			await_message(first);
		pass_our_own();
		await_message(first);
		tracer_detach(&tracer);
		end_round(first);
	}
	tracer_free(&tracer);
	usleep(SETTLE_US);
	return trial;
}

int main(int argc, char **argv)
{
	if (argc == 1)
		return play_victim();
	EQUAL(argc, 4);

	const int memory_fd = memfd_create("cues", MFD_CLOEXEC);
	const uint32_t stride = (uint32_t)strtoul(argv[2], NULL, 10);
	uint32_t halts = 0, detours = 0;

	service = (pid_t)strtol(argv[3], NULL, 10);
	NEED(service > 0 && !ftruncate(memory_fd, sizeof(*shared)));
	map_shared(memory_fd);
	endpoint_open(&self, "usnic", NULL);
	memset(self.buffers.in, POISON, sizeof(self.buffers.in));
	shared->receiver = self.address;
	for (enum trial trial = TRIAL_HALTED; trial != TRIAL_PASSED;) {
		if (!victim.pid)
			start_victim(argv[0], memory_fd);
		trial = interrupt(1 + halts * stride, strcmp(argv[1], "kills") == 0);
		halts += trial == TRIAL_HALTED;
		detours += trial == TRIAL_DETOUR;
		EXPECT(detours < MOST_DETOURS, "frames do not take the direct path");
	}
	if (victim.pid)
		kill_victim();
	endpoint_close(&self);
	printf("%u halts\n", halts);
	return 0;
}
