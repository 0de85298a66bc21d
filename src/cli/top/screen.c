#include "cli/top/screen.h"

#include "base/util.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#define ENTER "\033[?1049h\033[?25l" /* the other screen, with no cursor */
#define LEAVE "\033[m\033[?25h\033[?1049l"
#define USUAL_COLUMNS 80
#define USUAL_LINES 24

/* For the signal handlers. */
static struct termios usual_modes;
static bool has_keys;

static void set_up(const char *sequence, const struct termios *modes)
{
	if (has_keys)
		tcsetattr(STDIN_FILENO, TCSANOW, modes);
	while (write(STDOUT_FILENO, sequence, strlen(sequence)) < 0 && errno == EINTR)
		;
}

static void enter(void)
{
	struct termios modes = usual_modes;

	modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	modes.c_cc[VMIN] = 1;
	modes.c_cc[VTIME] = 0;
	set_up(ENTER, &modes);
}

void screen_close(void)
{
	set_up(LEAVE, &usual_modes);
}

/* Lets the signal do what it would have done. Only a stop returns from that. */
static void step_aside(int number)
{
	const int saved_errno = errno;
	struct sigaction own;

	screen_close();
	sigaction(number, &(struct sigaction){ .sa_handler = SIG_DFL }, &own);
	(void)raise(number);
	sigaction(number, &own, NULL);
	enter();
	(void)raise(SIGWINCH);
	errno = saved_errno;
}

static void interrupt_wait(int number UNUSED)
{
}

bool screen_is_possible(void)
{
	const char *kind = getenv("TERM");

	return isatty(STDOUT_FILENO) && kind && *kind && strcmp(kind, "dumb") != 0;
}

int screen_open(sigset_t *waiting_mask)
{
	static const int endings[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP };
	const struct sigaction aside = { .sa_handler = step_aside,
					 .sa_flags = SA_NODEFER | SA_RESTART };
	sigset_t resize;

	has_keys = tcgetattr(STDIN_FILENO, &usual_modes) == 0;
	sigemptyset(&resize);
	sigaddset(&resize, SIGWINCH);
	sigprocmask(SIG_BLOCK, &resize, waiting_mask);
	sigdelset(waiting_mask, SIGWINCH);
	sigaction(SIGWINCH, &(struct sigaction){ .sa_handler = interrupt_wait }, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		struct sigaction old;

		if (sigaction(endings[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
			sigaction(endings[i], &aside, NULL);
	}
	enter();
	return has_keys ? STDIN_FILENO : -1;
}

void screen_size(size_t *columns, size_t *lines)
{
	struct winsize size = { 0 };

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	*columns = size.ws_col ? size.ws_col : USUAL_COLUMNS;
	*lines = size.ws_row ? size.ws_row : USUAL_LINES;
}
