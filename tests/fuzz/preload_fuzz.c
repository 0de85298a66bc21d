/* What the preloaded libraries read of a program and of its kernel. The first byte chooses the
 * parser. Nothing is started, and nothing is sent. */
#include "base/executable.h"
#include "fuzz/choices.h"
#include "fuzz/fuzz.h"
#include "fuzz/preload/devices.h"
#include "preload/children/children.h"
#include "preload/library.h"
#include "preload/memory/internal.h"
#include "preload/network/network.h"
#include "preload/paths/paths.h"
#include "proto/mad/mad.h"
#include "proto/service/environment.h"
#include "proto/service/mgmt_abi.h"
#include "proto/service/sysfs_names.h"
#include "timed/spin/machine.h"
#include "timed/witness.h"

#include <assert.h>
#include <ftw.h>
#include <stdlib.h>
#include <sys/sysmacros.h>
#include <wordexp.h>

#define CARD SYSFS_PCI_DIR "/infiniband/card"

char *input;
size_t input_bytes;

/* The process's mappings, and its threads' calls. */

static int print_mapping(char *line, size_t size, const struct mapping *mapping)
{
	return snprintf(line, size, "%08jx-%08jx %c%c%c%c %08jx %02x:%02x %ju   %s\n",
			(uintmax_t)mapping->span.start, (uintmax_t)mapping->span.end,
			mapping->protection & PROT_READ ? 'r' : '-',
			mapping->protection & PROT_WRITE ? 'w' : '-',
			mapping->protection & PROT_EXEC ? 'x' : '-', mapping->shared ? 's' : 'p',
			(uintmax_t)mapping->offset, major(mapping->device), minor(mapping->device),
			(uintmax_t)mapping->inode, mapping->plain ? "" : "[stack]");
}

static struct maps maps_of(const char *text, size_t length)
{
	return (struct maps){ .fd = sys_open(fuzz_file(text, length), O_RDONLY), .as_text = true };
}

/* What has been read from any line is read again from the kernel's form of it. */
static void read_maps(void)
{
	struct maps maps = maps_of(input, input_bytes);
	struct mapping last = { 0 }, next;
	char line[2][160];

	while (!maps_find(&maps, last.span.end, &next)) {
		assert(next.span.end > last.span.end);
		assert(!next.plain || (!next.inode && !next.shared));
		last = next;
	}
	close(maps.fd);
	maps = maps_of(line[0], (size_t)print_mapping(line[0], sizeof(line[0]), &last));
	assert(maps_find(&maps, 0, &next) == (last.span.end ? 0 : -ENOENT));
	print_mapping(line[1], sizeof(line[1]), &next);
	assert(!strcmp(line[0], line[1]));
	close(maps.fd);
}

static void read_task(void)
{
	const struct task task = task_parse(input);
	char line[192];
	int length = sprintf(line, "%ju", (uintmax_t)task.call);

	for (size_t i = 0; i < ARRAY_SIZE(task.arguments); i++)
		length += sprintf(line + length, " 0x%jx", (uintmax_t)task.arguments[i]);
	(void)sprintf(line + length, " 0x%jx 0x1\n", (uintmax_t)task.stack);

	const struct task again = task_parse(line);

	assert((task.state == TASK_IN_CALL) == (input[0] >= '0' && input[0] <= '9'));
	assert(again.call == task.call && again.stack == task.stack);
	assert(!memcmp(again.arguments, task.arguments, sizeof(task.arguments)));
}

/* Executables and paths. */

/* A script's interpreter is a file of the working folder, where "self" is the script. */
static void inspect_program(void)
{
	const bool is_script = has_prefix(input, "#!");

	if (is_script && memchr(input, '/', input_bytes))
		return;
	if (executable_check(fuzz_file(input, input_bytes), NULL, true))
		assert(has_prefix(input, ELFMAG) && memmem(input, input_bytes, ".go.build", 9));
}

static int class_directory;

static void follow_path_from(int directory, int flags)
{
	struct redirect to, again;
	char real[TREE_PATH_MAX];

	errno = EDOM;
	assert(redirect(&to, directory, input, flags) == to.path && errno == EDOM);
	if (to.place == PLACE_HOST) {
		assert(to.path == input || to.path[0] == '/');
		return;
	}
	assert(tree_owns(to.view) && !strstr(to.view, "/../") && !strstr(to.view, "//"));
	assert(to.place == PLACE_TREE || to.device == makedev(231, 192));
	if (!strcmp(to.path, "/proc/self/missing"))
		return;
	assert(has_prefix(to.path, settings_get()->node_root) && strlen(to.path) < sizeof(real));
	if (to.met_link || strpbrk(to.view, SYSFS_FLAT_SIGNS))
		return;
	assert(!strcmp(tree_hide_root(memcpy(real, to.path, strlen(to.path) + 1)), to.view));
	assert(!strcmp(redirect(&again, AT_FDCWD, to.view, flags), to.path));
}

static void follow_path(void)
{
	follow_path_from(AT_FDCWD, 0);
	follow_path_from(class_directory, AT_SYMLINK_NOFOLLOW);
}

/* Stands for libc's wordexp. No field leads out of the working folder. */
static int split_words(const char *words, wordexp_t *fields, int flags UNUSED)
{
	assert(strlen(words) == strlen(input));
	for (size_t i = 0; words[i]; i++)
		assert(words[i] == input[i] ||
		       (words[i] >= 1 && words[i] <= 3 && "*?["[words[i] - 1] == input[i]));
	*fields = (wordexp_t){ .we_wordv = (char **)calloc(strlen(words) + 1, sizeof(char *)) };
	while (*(words += strspn(words, " /"))) {
		fields->we_wordv[fields->we_wordc++] = strndup(words, strcspn(words, " /"));
		words += strcspn(words, " /");
	}
	return 0;
}

static void expand_words(void)
{
	wordexp_t fields;

	assert(!wordexp(input, &fields, WRDE_NOCMD) && !fields.we_wordv[fields.we_wordc]);
	for (size_t i = 0; i < fields.we_wordc; i++)
		assert(strpbrk(input, "\1\2\3") || !strpbrk(fields.we_wordv[i], "\1\2\3"));
	wordfree(&fields);
}

/* The environment. Each line of the input is a variable. */

static char **variables(void)
{
	static char *list[MAX_BYTES + 1];
	size_t count = 0;

	for (char *rest = input; rest;)
		list[count++] = strsep(&rest, "\n");
	list[count] = NULL;
	return list;
}

static void read_settings(void)
{
	static struct settings_store store;
	const struct settings *settings = &store.settings;
	char **own = environ;

	environ = variables();
	if (settings_read(&store)) {
		assert(!strcmp(settings->fabric_dir, getenv(ENV_FABRIC_DIR) ?: ""));
		assert(has_prefix(settings->node_root, settings->fabric_dir));
		assert(strtoul(strrchr(settings->node_root, '/') + 1, NULL, 10) ==
		       settings->node_index);
		assert(!settings->check || *settings->check);
	}
	environ = own;
}

static char *const *given;

static int expect_no_repair(const struct child *child)
{
	assert(child->envp == child->spawn);
	return 0;
}

static bool is_ours_to_set(const char *variable)
{
	return has_prefix(variable, "VERBFAB_") || has_prefix(variable, "LD_PRELOAD=") ||
	       has_prefix(variable, "ASAN_OPTIONS=");
}

/* The program's own variables are kept in their order, and one repair is enough. */
static int expect_repair(const struct child *child)
{
	char *const *kept = child->envp;
	bool is_preloaded = false, has_left = false;

	for (char *const *variable = given; *variable; variable++) {
		has_left |= !strcmp(*variable, ENV_FABRIC_DIR "=");
		while (!is_ours_to_set(*variable) && *kept++ != *variable)
			assert(*kept);
	}
	for (kept = child->envp; *kept; kept++)
		is_preloaded |= has_prefix(*kept, "LD_PRELOAD=") && strstr(*kept, "exe");
	assert(is_preloaded || has_left);
	return child_start((struct child){
		.envp = child->envp, .start = expect_no_repair, .spawn = (void *)child->envp });
}

static void repair_environment(void)
{
	given = variables();
	child_start((struct child){ .envp = given, .start = expect_repair });
}

/* Reads a quoted word as the shell does, and returns where it ends. */
static const char *unquote(const char *text, char *word)
{
	while (*text == '\'' || *text == '\\') {
		const size_t length = *text == '\\' ? 1 : strcspn(text + 1, "'");

		word = mempcpy(word, text + 1, length);
		text += length + (*text == '\\' ? 1 : 2);
	}
	*word = '\0';
	return text;
}

/* Stands for libc's `system`. The inner shell must get the command as it was. */
static int read_command(const char *command)
{
	static const char shell[] = "; exec /bin/sh -c -- ";
	char word[PATH_MAX + MAX_BYTES];

	assert(has_prefix(command, "export "));
	for (command += strlen("export"); *command == ' ';)
		command = unquote(command + 1, word);
	assert(has_prefix(command, shell));
	assert(!strcmp(unquote(command + strlen(shell), word), " sh") && !strcmp(word, input));
	return 0;
}

static void repair_command(void)
{
	char **own = environ, *entry;

	assert(asprintf(&entry, "LD_PRELOAD=%s", input) > 0);
	environ = (char *[]){ entry, NULL };
	assert(system(input) == 0); /* NOLINT(cert-env33-c): read_command gets it. */
	environ = own;
	free(entry);
}

/* rtnetlink: any request gets whole messages, with its own sequence number. */

static void ask_for_routes(void)
{
	struct nlmsghdr *request = (void *)input;
	struct route_messages out = { 0 };
	struct route_question question;

	if (input_bytes < sizeof(*request))
		return;
	request->nlmsg_len = (uint32_t)input_bytes;
	if (!route_question_parse(request, &question) ||
	    !route_answer(&question, &(struct nlmsghdr){ .nlmsg_type = NLMSG_ERROR }, &out)) {
		assert(!out.length);
		return;
	}
	for (size_t at = 0; at < out.length;) {
		const struct nlmsghdr *message = (const void *)(out.data + at);

		assert(message->nlmsg_len >= sizeof(*message));
		assert(message->nlmsg_seq == request->nlmsg_seq);
		at += message->nlmsg_len;
		assert(at <= out.length);
		assert((message->nlmsg_type == NLMSG_DONE) ==
		       (request->nlmsg_flags & NLM_F_DUMP && at == out.length));
	}
	free(out.data);
}

/* x86-64's instructions. The input is the program's memory, from address 0 on. */

long unseen_trap(long number, long a UNUSED, long b, long c UNUSED, long d, long e UNUSED,
		 long f UNUSED)
{
	if (number != SYS_process_vm_readv)
		return 1;

	const struct iovec *to = (const void *)b;
	const uintptr_t from = (uintptr_t)((const struct iovec *)d)->iov_base;

	if (from >= input_bytes)
		return -EFAULT;
	memcpy(memset(to->iov_base, 0, to->iov_len), input + from,
	       MIN(to->iov_len, input_bytes - from));
	return (long)to->iov_len;
}

/* A machine that is used again goes the same way as a new one. */
static void interpret(void)
{
	static struct machine machines[2];
	struct registers start = { .general[RSP] = 128 };
	enum step step = STEP_PLAIN;

	memset(&machines[0], 0, sizeof(machines[0]));
	machine_start(&machines[0], &start);
	machine_start(&machines[1], &start);
	for (int i = 0; i < 100 && step != STEP_UNKNOWN; i++) {
		step = machine_step(&machines[0]);
		assert(machine_step(&machines[1]) == step);
		assert(!memcmp(&machines[0].registers, &machines[1].registers, sizeof(start)));
		assert(machines[0].memory.digest == machines[1].memory.digest);
		assert(step != STEP_BRANCH ||
		       machines[0].decision_taint == machines[0].flags_taint);
	}
}

void *next_resolve(struct next_function *function)
{
	if (!strcmp(function->name, "system"))
		return (void *)read_command;
	if (!strcmp(function->name, "wordexp"))
		return (void *)split_words;
	return dlsym(RTLD_NEXT, function->name);
}

/* A fabric's directory, with one node. */

static char fabric[PATH_MAX];

/* The settings are read in a later constructor. */
__attribute__((constructor(101))) static void name_fabric(void)
{
	char name[PATH_MAX];

	(void)snprintf(name, sizeof(name), "%s/fabric-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	if (!mkdtemp(name) || !realpath(name, fabric) || setenv(ENV_FABRIC_DIR, fabric, true))
		abort();
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int kind UNUSED,
			struct FTW *place UNUSED)
{
	return remove(path);
}

static void remove_fabric(void)
{
	nftw(fabric, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* Makes the folders on the way to that file of the node, and returns its real path. */
static const char *place(const char *view)
{
	static char path[PATH_MAX];

	(void)snprintf(path, sizeof(path), NODES_DIR "/0%s", view);
	for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
		*slash = '\0';
		mkdir(path, 0700);
	}
	return path;
}

static void put_file(const char *view, const void *data, size_t size)
{
	const int fd = open(place(view), O_WRONLY | O_CREAT, 0600);

	assert(write(fd, data, size) == (ssize_t)size && !close(fd));
}

static void set_up(void)
{
	struct netdev_record record = {
		.netdev = { .link_address_size = 6,
			    .link_count = 2,
			    .links = { 0, 7 },
			    .address_count = 2,
			    .addresses = { { AF_INET, 16, { 127, 1, 0, 1 }, 0 },
					   { AF_INET6, 64, { 0xfe, 0x80, [15] = 1 }, 7 } } }
	};

	assert(settings_get() && !chdir(fabric) && !atexit(remove_fabric));
	record.checksum = netdev_checksum(&record);
	put_file("/" NETDEV_FILE, &record, sizeof(record));
	put_file(DEVICE_DIR "/uverbs0", "231:192", strlen("231:192"));
	put_file(CARD "/ports/1/state", "", 0);
	put_file(CARD "/guid", "", 0);
	put_file("/sys!devices!pci" PCI_BUS "!infiniband!card!guid", "", 0);
	assert(!symlink(CARD, place("/sys/class/net/" NETDEV_NAME)));
	assert(!symlink("../../devices/pci" PCI_BUS "/infiniband/card",
			place("/sys/class/infiniband/card")));
	assert(!symlink("loop", place(CARD "/loop")));
	assert(!symlink("../../../../class", place(CARD "/out")));
	assert(!symlink(fuzz_file("", 0), "self"));
	class_directory = open(place("/sys/class/infiniband"), O_PATH);
	tree_note_open();
}

static fuzz_step *const parsers[] = {
	read_maps,	read_task,     inspect_program,	   follow_path,
	expand_words,	read_settings, repair_environment, repair_command,
	ask_for_routes, invoke_method, write_mad,	   interpret,
};

static void add_seed(fuzz_step *parser, const void *data, size_t size)
{
	uint8_t seed[MAX_BYTES] = { 0 };

	while (parsers[seed[0]] != parser)
		seed[0]++;
	memcpy(seed + 1, data, size);
	fuzz_add_seed(seed, size + 1);
}

#define ADD_TEXT(parser, text) add_seed(parser, text, sizeof(text) - 1)

static void add_binary_seeds(void)
{
	struct {
		ElfW(Ehdr) elf;
		ElfW(Phdr) segment;
		ElfW(Shdr) names;
		char text[16];
	} program = { .names = { .sh_size = sizeof(program) }, .text = ".go.buildinfo" };
	struct {
		struct nlmsghdr header;
		struct rtmsg route;
		struct rtattr attribute;
		uint8_t address[4];
	} request = { .route.rtm_family = AF_INET,
		      .attribute = { 8, RTA_DST },
		      .address = { 127, 1 } };
	uint8_t mad[UMAD_RECORD_MAX] = { 1, [offsetof(struct ib_user_mad_hdr, lid)] = 1 };
	const int self = open(LIBRARY, O_RDONLY);

	assert(read(self, &program.elf, sizeof(program.elf)) > 0 && !close(self));
	program.elf.e_phnum = 1;
	program.elf.e_shstrndx = 0;
	program.elf.e_shoff = offsetof(__typeof__(program), names);
	add_seed(inspect_program, &program, sizeof(program));
	for (int type = RTM_GETLINK; type <= RTM_GETNEIGH; type += 2) {
		request.header.nlmsg_type = (uint16_t)(type | 2);
		request.header.nlmsg_flags = NLM_F_REQUEST | (type & 2 ? NLM_F_DUMP : NLM_F_ACK);
		add_seed(ask_for_routes, &request, sizeof(request));
	}
	memset(mad + sizeof(struct ib_user_mad_hdr), 3, MAD_HEADER_SIZE);
	add_seed(write_mad, mad, sizeof(mad));
}

static void make_seeds(void)
{
	ADD_TEXT(read_maps, "00400000-00452000 r-xp 00001000 08:02 173521   /bin/a b\n"
			    "00e03000-00e24000 rw-p 00000000 00:00 0   [heap]\n");
	ADD_TEXT(read_task, "202 0x7f10 0x189 0x0 0x0 0x0 0xffffffff 0x7ffe10 0x7f20\n");
	ADD_TEXT(inspect_program, "#! self -x\n");
	ADD_TEXT(follow_path, "/sys/class/infiniband/card/ports/1/../../guid");
	ADD_TEXT(follow_path, "card/out/net/vfab0/../../../../../dev//infiniband/./uverbs0");
	ADD_TEXT(expand_words, "s*f \"$(a ?)\" '*' ${b:-[c]} n\\*");
	ADD_TEXT(read_settings, ENV_FABRIC_DIR "=/a\n" ENV_NODE_INDEX "=7\n" ENV_MEMLOCK "=1:2");
	ADD_TEXT(repair_environment, "A=b\nLD_PRELOAD=c.so\nASAN_OPTIONS=d=1\n" ENV_CHECK "=1");
	ADD_TEXT(repair_command, "echo 'it''s' \\' \"$a\"");
	/* pause; mov 0x40(%rip), %eax; lock xadd %eax, (%rsp); test %eax, %eax; je back; ret */
	ADD_TEXT(interpret, "\xf3\x90\x8b\x05\x40\0\0\0\xf0\x0f\xc1\x04\x24\x85\xc0\x74\xef\xc3");
	add_binary_seeds();
	choices_make_seeds();
}

const struct fuzz_target fuzz_target = {
	.short_runs = 20000, .max_bytes = MAX_BYTES, .set_up = set_up, .make_seeds = make_seeds
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size || size > MAX_BYTES)
		return 0;
	input_bytes = size - 1;
	input = calloc(1, size);
	assert(input);
	memcpy(input, data + 1, input_bytes);
	choices_begin(data + 1, input_bytes);
	parsers[data[0] % ARRAY_SIZE(parsers)]();
	free(input);
	return 0;
}
