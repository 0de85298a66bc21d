/* The tree says what the kernel's would, and follows a port as it changes. */
#include "proto/service/sysfs_names.h"
#include "providers/adapters.h"
#include "uapi/sysfs/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#define DEVICE SYSFS_PCI_DIR "/" PCI_BUS ":02.0/infiniband/ib1"
#define PORT DEVICE "/ports/2"
#define PORT_COUNT 2

struct fixture {
	char nodes[64], root[PATH_MAX];
	struct registry registry;
	struct fabric fabric;
	struct node node;
	struct device devices[2];
	struct port *port; /* the one at PORT */
};

static void add_device(struct fixture *f)
{
	uint32_t index = f->node.device_count++;
	struct device *device = &f->devices[index];

	snprintf(device->identity.name, sizeof(device->identity.name), "ib%u", index);
	device->registry = &f->registry;
	device->identity.guid = UINT64_C(0x0002c90300a1b200) + index;
	device->hca = calloc(1, sizeof(struct hca) + PORT_COUNT * sizeof(struct port));
	assert_non_null(device->hca);
	device->hca->port_count = PORT_COUNT;
	for (uint8_t number = 1; number <= PORT_COUNT; number++) {
		f->port = hca_port(device->hca, number);
		f->port->number = number;
		f->port->traits = ib_link_layer.port;
		f->port->state = IBV_PORT_DOWN;
		f->port->gid_count = 2;
		f->port->pkey_count = 3;
	}
	f->node.devices[index] = device;
}

static int set_up(void **state)
{
	struct fixture *f = calloc(1, sizeof(*f));

	assert_non_null(f);
	*state = f;
	*f = (struct fixture){ .nodes = P_tmpdir "/verbfab-sysfs-XXXXXX", .node.interface = "if0" };
	f->registry.view.adapters = adapters;
	f->fabric.link_layer = &eth_link_layer;
	f->node.fabric = &f->fabric;
	assert_non_null(mkdtemp(f->nodes));
	snprintf(f->root, sizeof(f->root), "%s/0", f->nodes);
	add_device(f);
	add_device(f);
	return sysfs_publish(&f->node, f->root, NULL);
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
			UNUSED struct FTW *place)
{
	return remove(path);
}

static int tear_down(void **state)
{
	struct fixture *f = *state;
	int result = nftw(f->nodes, remove_entry, 16, FTW_DEPTH | FTW_PHYS);

	free(f->devices[0].hca);
	free(f->devices[1].hca);
	free(f);
	return result;
}

static const char *content(const struct fixture *f, const char *path)
{
	static char text[256];
	char real[2 * PATH_MAX];

	const int length = snprintf(real, sizeof(real), "%s%s", f->root, path);

	sysfs_flatten(real + strlen(f->root));
	if (access(real, F_OK) == 0)
		snprintf(real + length, SYSFS_OWN_MAX, SYSFS_OWN_FORMAT, f->node.index);
	else
		sysfs_unflatten(real + strlen(f->root));
	int fd = open(real, O_RDONLY);

	if (fd < 0)
		return "missing";
	memset(text, 0, sizeof(text));
	assert_true(read(fd, text, sizeof(text) - 1) >= 0);
	close(fd);
	return text;
}

static const char *refreshed(const struct fixture *f, const char *path)
{
	sysfs_refresh(&f->node, f->root, path);
	return content(f, path);
}

static void each_device_has_its_own_numbers(void **state)
{
	struct fixture *f = *state;

	assert_string_equal(content(f, "/sys/class/infiniband_verbs/uverbs1/ibdev"), "ib1\n");
	assert_string_equal(content(f, "/sys/class/infiniband_verbs/uverbs1/dev"), "231:193\n");
	assert_string_equal(content(f, "/dev/infiniband/uverbs1"), "231:193\n");
	assert_string_equal(content(f, "/sys/class/infiniband/ib1/node_guid"),
			    "0002:c903:00a1:b201\n");
}

static void an_infiniband_port_reads_as_the_kernels_does(void **state)
{
	struct fixture *f = *state;
	struct gid_entry entry = { .gid = gid_from_guid(GID_DEFAULT_PREFIX, 0x1a2b),
				   .type = IBV_GID_TYPE_IB };

	f->port->lid = 0x2a;
	f->port->phys_state = PORT_PHYS_POLLING;
	f->port->pkeys[2] = 0x12;
	assert_int_equal(port_gid_update(f->port, 0, &entry), 0);
	assert_string_equal(refreshed(f, PORT "/link_layer"), "InfiniBand\n");
	assert_string_equal(refreshed(f, PORT "/lid"), "0x2a\n");
	assert_string_equal(refreshed(f, PORT "/phys_state"), "2: Polling\n");
	assert_string_equal(refreshed(f, PORT "/pkeys/2"), "0x0012\n");
	assert_string_equal(refreshed(f, PORT "/gids/0"),
			    "fe80:0000:0000:0000:0000:0000:0000:1a2b\n");
	assert_string_equal(refreshed(f, PORT "/gid_attrs/types/0"), "IB/RoCE v1\n");
	assert_string_equal(refreshed(f, PORT "/gid_attrs/types/1"), "");
	assert_string_equal(refreshed(f, PORT "/gid_attrs/ndevs/0"), "");
}

static void the_rate_is_width_times_speed(void **state)
{
	static const struct {
		uint8_t width, speed;
		const char *rate;
	} cases[] = {
		{ 1, 1, "2.5 Gb/sec (1X SDR)\n" },
		{ 2, 16, "56 Gb/sec (4X FDR)\n" },
		{ 8, 4, "120 Gb/sec (12X QDR)\n" },
		{ 16, 128, "200 Gb/sec (2X NDR)\n" },
	};
	struct fixture *f = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		f->port->active_width = cases[i].width;
		f->port->active_speed = cases[i].speed;
		assert_string_equal(refreshed(f, PORT "/rate"), cases[i].rate);
	}
}

static void publishing_again_updates_the_tree(void **state)
{
	struct fixture *f = *state;

	f->port->state = IBV_PORT_INIT;
	assert_string_equal(content(f, PORT "/state"), "1: DOWN\n");
	assert_string_equal(refreshed(f, PORT "/state"), "2: INIT\n");
	f->port->state = IBV_PORT_ARMED;
	assert_int_equal(sysfs_publish(&f->node, f->root, NULL), 0);
	assert_string_equal(content(f, PORT "/state"), "3: ARMED\n");
}

static void a_node_gets_its_own_file_only_when_it_reads_one_that_differs(void **state)
{
	struct fixture *f = *state;

	f->node.index = 1;
	f->devices[1].identity.guid = 7;
	snprintf(f->root, sizeof(f->root), "%s/1", f->nodes);
	assert_int_equal(sysfs_publish(&f->node, f->root, NULL), 0);
	assert_string_equal(content(f, DEVICE "/hw_rev"), "0\n");
	assert_string_equal(content(f, DEVICE "/node_guid"), "missing");
	assert_string_equal(refreshed(f, DEVICE "/node_guid"), "0000:0000:0000:0007\n");
}

static void refreshing_a_table_fills_it(void **state)
{
	struct fixture *f = *state;

	sysfs_refresh(&f->node, f->root, PORT "/pkeys");
	assert_string_equal(content(f, PORT "/pkeys/2"), "0x0000\n");
	assert_string_equal(content(f, PORT "/pkeys/3"), "missing");
}

static void other_paths_make_no_file(void **state)
{
	static const char *const paths[] = {
		PORT "/pkeys/3", PORT "/pkeys/01", PORT "/pkeys/-1",	 PORT "/pkeys0",
		PORT "/../new",	 PORT "0/state",   PORT "/pkeys/0/more", "/new",
	};
	struct fixture *f = *state;

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		assert_string_equal(refreshed(f, paths[i]), "missing");
	assert_string_equal(content(f, PORT "/pkeys/0"), "missing");
}

static void a_root_that_cannot_be_made_is_named(void **state)
{
	struct fixture *f = *state;
	struct error err;

	assert_int_equal(sysfs_publish(&f->node, "/dev/null/root", &err), -ENOTDIR);
	assert_non_null(strstr(err.text, "/dev/null/root"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(each_device_has_its_own_numbers),
		TEST(an_infiniband_port_reads_as_the_kernels_does),
		TEST(the_rate_is_width_times_speed),
		TEST(publishing_again_updates_the_tree),
		TEST(a_node_gets_its_own_file_only_when_it_reads_one_that_differs),
		TEST(refreshing_a_table_fills_it),
		TEST(other_paths_make_no_file),
		TEST(a_root_that_cannot_be_made_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
