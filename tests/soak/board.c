#include "board.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#define ROTATION 260
#define CHILD_NAPS 50
#define CHILD_NAP_US 2000

struct board *board;

static char own_name[16] = "driver";
static unsigned short random_state[3];

void give_up(const char *format, ...)
{
	char text[256];
	va_list arguments;

	va_start(arguments, format);
	(void)vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	(void)fprintf(stderr, "%s: %s\n", own_name, text);
	_exit(EXIT_FAILURE);
}

static void map_board(int fd)
{
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	NEED(board != MAP_FAILED);
}

int board_create(void)
{
	const int fd = memfd_create("soak", 0);

	NEED(fd >= 0 && !ftruncate(fd, sizeof(*board)));
	map_board(fd);
	for (int i = 0; i < ACTORS; i++) {
		board->actors[i].wake_fd = eventfd(0, EFD_NONBLOCK);
		NEED(board->actors[i].wake_fd >= 0);
	}
	return fd;
}

int board_join(int argc, char **argv, void (*use_numbers)(void))
{
	if (argc == 2) {
		for (int i = 0; i < ROTATION; i++)
			use_numbers();
		puts(getenv(NODE_VARIABLE));
		exit(EXIT_SUCCESS);
	}
	EXPECT(argc == 3, "%s is started by the program soak", argv[0]);

	const int actor = (int)strtol(argv[2], NULL, 10);

	(void)snprintf(own_name, sizeof(own_name), "%s %d",
		       actor < SURVIVORS ? "survivor" : "victim", actor);
	map_board((int)strtol(argv[1], NULL, 10));
	draw_from(board->seed * 65599 + board->lanes[actor].life);
	NEED(signal(SIGCHLD, SIG_IGN) != SIG_ERR);
	return actor;
}

void board_announce(void)
{
	for (int i = 0; i < ACTORS; i++)
		eventfd_write(board->actors[i].wake_fd, 1);
}

int side_of(int actor, int lane)
{
	if (actor == lane)
		return 1;
	return actor == (lane < SURVIVORS ? (lane + 1) % SURVIVORS : lane - SURVIVORS) ? 0 : -1;
}

bool errand_take(struct errand *errand)
{
	const uint32_t asked = errand->asked;

	return atomic_exchange(&errand->done, asked) != asked;
}

bool outage_since(uint32_t outages)
{
	return outages % 2 || outages != board->outages;
}

void fork_if_asked(int actor, void *memory, size_t bytes)
{
	const uint32_t life = board->lanes[actor].life;

	if (!errand_take(&board->actors[actor].fork))
		return;

	const pid_t child = fork();

	NEED(child >= 0);
	if (child)
		return;
	memset(memory, 0, bytes);
	for (int naps = 0; naps < CHILD_NAPS && board->lanes[actor].life == life; naps++)
		usleep(CHILD_NAP_US);
	_exit(EXIT_SUCCESS);
}

void draw_from(uint32_t seed)
{
	random_state[1] = (unsigned short)seed;
	random_state[2] = (unsigned short)(seed >> 16);
}

uint32_t draw(uint32_t limit)
{
	return (uint32_t)(nrand48(random_state) >> 4) % limit;
}
