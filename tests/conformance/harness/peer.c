#include "harness/peer.h"

#include "harness/check.h"
#include "harness/connect.h"

#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t child_fork(void)
{
	pid_t pid = fork();

	if (pid < 0)
		err(EXIT_FAILURE, "fork");
	if (pid == 0)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return pid;
}

void child_join(pid_t pid)
{
	int status = 0;

	CHECK_EQ(waitpid(pid, &status, 0), pid);
	CHECK_EQ(status, 0);
}

void child_kill(pid_t pid)
{
	CHECK_OK(kill(pid, SIGKILL));
	CHECK_EQ(waitpid(pid, NULL, 0), pid);
}

static void exchange(const struct peer *peer, void *data, size_t size)
{
	CHECK_EQ(send(peer->socket, data, size, MSG_NOSIGNAL), size);
	CHECK_EQ(recv(peer->socket, data, size, MSG_WAITALL), size);
}

void peer_meet(const struct peer *peer)
{
	char token = 0;

	exchange(peer, &token, sizeof(token));
}

static void connect_across(struct side *side, const struct peer *peer)
{
	struct address address = side_address(side);

	exchange(peer, &address, sizeof(address));
	side_connect(side, address);
	peer_meet(peer);
}

struct peer peer_start(struct fixture *f, peer_body *body)
{
	int sockets[2];

	/* First, so that a missing capability skips the case before it has two processes. */
	side_open(&f->a);
	CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets));
	struct peer peer = { .pid = child_fork() };
	bool in_child = peer.pid == 0;

	peer.socket = sockets[in_child];
	close(sockets[!in_child]);
	if (in_child) {
		side_open(&f->b);
		connect_across(&f->b, &peer);
		body(f, &peer);
		_exit(EXIT_SUCCESS);
	}
	connect_across(&f->a, &peer);
	return peer;
}
