/* Requests that no stock client sends get the kernel's errors, and a slow reader loses nothing. */
#include "mgmt/stack.h"
#include "uapi/file.h"
#include "uapi/netlink/nldev.h"

#include <errno.h>
#include <setjmp.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#define NLDEV(command) RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_##command)
#define NONE UINT32_MAX

static struct loop loop;
static struct fabric *fabric;
static struct ufile *file;
static int fd;
static union {
	struct nlmsghdr header;
	char bytes[NETLINK_MESSAGE_MAX];
} request, answer;

static int set_up(UNUSED void **state)
{
	assert_int_equal(loop_init(&loop), 0);
	fabric = &stack_create(&loop, &(struct fabric_options){ 0 }, NULL)->fabric;
	assert_non_null(fabric);
	fd = ufile_open(fabric->nodes[0], "netlink", 1, &file);
	return fd < 0;
}

static int tear_down(UNUSED void **state)
{
	ufile_close(file);
	stack_destroy(stack_of(fabric));
	loop_destroy(&loop);
	return close(fd);
}

static void compose(uint16_t type, uint32_t device, uint32_t port)
{
	mnl_nlmsg_put_header(request.bytes);
	request.header.nlmsg_type = type;
	request.header.nlmsg_flags = NLM_F_REQUEST;
	if (device != NONE)
		mnl_attr_put_u32(&request.header, RDMA_NLDEV_ATTR_DEV_INDEX, device);
	if (port != NONE)
		mnl_attr_put_u32(&request.header, RDMA_NLDEV_ATTR_PORT_INDEX, port);
}

static int submit(size_t length)
{
	const uint32_t port_id = 42;

	return netlink_ops.write(file, &(struct call){ .in = &request,
						       .in_bytes = length,
						       .extra = &port_id,
						       .extra_bytes = sizeof(port_id) });
}

static bool receive(void)
{
	return recv(fd, &answer, sizeof(answer), MSG_DONTWAIT) > 0;
}

static void expect_error(int error)
{
	assert_int_equal(submit(request.header.nlmsg_len), 0);
	assert_true(receive());
	assert_int_equal(answer.header.nlmsg_type, NLMSG_ERROR);
	assert_int_equal(((struct nlmsgerr *)mnl_nlmsg_get_payload(&answer.header))->error, -error);
	assert_false(receive());
}

static void bad_requests_get_one_error(UNUSED void **state)
{
	static const struct {
		uint16_t type;
		uint32_t device, port;
		int error;
	} cases[] = {
		{ NLDEV(GET), NONE, NONE, EINVAL },	{ NLDEV(GET), 1, NONE, EINVAL },
		{ NLDEV(PORT_GET), 0, 0, EINVAL },	{ NLDEV(PORT_GET), 0, 257, EINVAL },
		{ NLDEV(RES_CQ_GET), 0, NONE, EINVAL }, { NLDEV(GET_CHARDEV), 0, NONE, EINVAL },
		{ NLDEV(GET) + 1000, 0, NONE, EINVAL }, { NLDEV(STAT_SET), 0, 1, EPERM },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		compose(cases[i].type, cases[i].device, cases[i].port);
		expect_error(cases[i].error);
	}
}

static void what_does_not_exist_is_not_found(UNUSED void **state)
{
	compose(NLDEV(RES_CQ_GET), 0, NONE);
	mnl_attr_put_u32(&request.header, RDMA_NLDEV_ATTR_RES_CQN, 5);
	expect_error(ENOENT);
	compose(NLDEV(GET_CHARDEV), 0, NONE);
	mnl_attr_put_strz(&request.header, RDMA_NLDEV_ATTR_CHARDEV_TYPE, "unknown");
	expect_error(ENOENT);
}

static void a_request_that_is_cut_short_is_ignored(UNUSED void **state)
{
	compose(NLDEV(GET), 0, NONE);
	for (size_t length = 0; length < request.header.nlmsg_len; length++)
		assert_int_equal(submit(length), 0);
	request.header.nlmsg_len = UINT32_MAX;
	assert_int_equal(submit(sizeof(request)), 0);
	assert_false(receive());
}

static void unread_answers_are_bounded_and_kept(UNUSED void **state)
{
	uint32_t sent = 0;

	compose(NLDEV(SYS_GET), NONE, NONE);
	while (submit(request.header.nlmsg_len) == 0)
		request.header.nlmsg_seq = ++sent;
	assert_int_equal(submit(request.header.nlmsg_len), -ENOBUFS);
	for (uint32_t sequence = 0; sequence < sent; sequence++) {
		assert_true(receive());
		assert_int_equal(answer.header.nlmsg_seq, sequence);
		submit(0); /* in place of the event loop */
	}
	assert_false(receive());
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bad_requests_get_one_error),
		cmocka_unit_test(what_does_not_exist_is_not_found),
		cmocka_unit_test(a_request_that_is_cut_short_is_ignored),
		cmocka_unit_test(unread_answers_are_bounded_and_kept),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
