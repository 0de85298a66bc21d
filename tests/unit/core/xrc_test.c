/* XRC targets and their openers. */
#include "core/xrc.h"
#include "one_device.h"
#include "providers/adapters.h"

#include <poll.h>

#define USER_HANDLE 0x1234

/* A program would wait for ever to acknowledge an event that counted as read. */
static void an_event_that_is_still_in_the_event_queue_ends_with_its_target(UNUSED void **state)
{
	struct xrc_handle *domain, *handle;
	struct events_read events = { 0 };

	f.device->identity.adapter = ADAPTER_hns;
	assert_int_equal(
		xrc_open_domain(f.context, &(struct xrc_domain_request){ .fd = -1 }, &domain), 0);
	assert_int_equal(xrc_create_target(domain, USER_HANDLE, &handle), 0);
	service_request_event(&f.registry->view, &handle->target->qp->service_flags,
			      IBV_EVENT_COMM_EST);
	assert_true(resource_report_events(&handle->target->resource));
	assert_int_equal(xrc_close(handle, &events), 0);
	assert_int_equal(events.asynchronous, 0);
	event_queue_consume(f.context);
	assert_int_equal(poll(&(struct pollfd){ f.events_fd, POLLIN, 0 }, 1, 0), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(
			an_event_that_is_still_in_the_event_queue_ends_with_its_target, set_up,
			tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
