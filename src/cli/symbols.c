#include "cli/symbols.h"

#include "base/clock.h"
#include "base/printable.h"
#include "cli/output.h"
#include "client/control_values.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Loading libdw takes about as long as the rest of a short run, so that waits for a finding. */
/* clang-format off */
#define DW_FUNCTIONS(X) \
	X(dwfl_begin) X(dwfl_report_elf) X(dwfl_report_end) X(dwfl_standard_find_debuginfo) \
	X(dwfl_module_addrname) X(dwfl_module_nextcu) X(dwarf_haspc) X(dwarf_getsrc_die) \
	X(dwarf_linesrc) X(dwarf_lineno) X(dwarf_getscopes) X(dwarf_getscopes_die) \
	X(dwarf_tag) X(dwarf_attr_integrate) X(dwarf_formstring) X(dwarf_formudata) \
	X(dwarf_getsrcfiles) X(dwarf_filesrc)
/* clang-format on */
#define DECLARE_FUNCTION(name) __typeof__(name) *(name);
#define FIND_FUNCTION(name) is_whole &= (dw.name = dlsym(library, #name)) != NULL;

static struct {
	DW_FUNCTIONS(DECLARE_FUNCTION)
	Dwfl_Callbacks callbacks;
} dw;

struct object {
	struct object *next;
	const json_t *frame; /* the first that was met in it */
	Dwfl_Module *module; /* or NULL */
};

static bool load_libdw(void)
{
	static bool was_tried, is_whole;

	if (was_tried)
		return is_whole;
	was_tried = true;
	/* libdw would download what is missing, while the program waits. */
	unsetenv("DEBUGINFOD_URLS");

	void *library = dlopen("libdw.so.1", RTLD_LAZY);

	is_whole = library;
	if (library) {
		DW_FUNCTIONS(FIND_FUNCTION)
	}
	if (!is_whole)
		log_warning("call stacks have no names without libdw.so.1; install libdw1");
	dw.callbacks.find_debuginfo = dw.dwfl_standard_find_debuginfo;
	return is_whole;
}

/* NULL also if the file has been built again since. */
static Dwfl_Module *open_module(const json_t *frame)
{
	const char *path = output_text(frame, "object");
	struct stat status;

	if (stat(path, &status) || !S_ISREG(status.st_mode) ||
	    timespec_to_ns(status.st_mtim) != (uint64_t)output_number(frame, "modified_ns") ||
	    !load_libdw())
		return NULL;

	Dwfl *session = dw.dwfl_begin(&dw.callbacks);
	Dwfl_Module *module = session ? dw.dwfl_report_elf(session, path, path, -1, 0, true) : NULL;

	return module && !dw.dwfl_report_end(session, NULL, NULL) ? module : NULL;
}

static Dwfl_Module *module_of(const json_t *frame)
{
	static struct object *objects;
	struct object *object;

	for (object = objects; object; object = object->next)
		if (output_is(object->frame, "object", output_text(frame, "object")) &&
		    output_number(object->frame, "modified_ns") ==
			    output_number(frame, "modified_ns"))
			return object->module;
	object = malloc(sizeof(*object));
	if (!object)
		return NULL;
	*object = (struct object){ objects, json_deep_copy(frame), open_module(frame) };
	objects = object;
	return object->module;
}

/* A symbol may end in its version, or in the compiler's suffix for a part of the function. */
static json_t *describe_function(const char *symbol)
{
	static char *(*demangle)(const char *name, char *buffer, size_t *length, int *status);
	char *name = strndup(symbol, strcspn(symbol, "@."));
	const bool is_mangled = name && has_prefix(name, "_Z");
	void *library = is_mangled && !demangle ? dlopen("libstdc++.so.6", RTLD_LAZY) : NULL;

	if (library)
		demangle = dlsym(library, "__cxa_demangle");

	char *plain = is_mangled && demangle ? demangle(name, NULL, NULL, NULL) : NULL;
	json_t *result = describe_text(plain ?: name ?: symbol);

	free(plain);
	free(name);
	return result;
}

struct place {
	const char *function, *file; /* or NULL */
	int line;
};

static void add_frame(json_t *frames, const json_t *raw, const struct place *place)
{
	json_t *frame = json_deep_copy(raw);

	json_object_del(frame, "modified_ns");
	if (place->function)
		json_object_set_new(frame, "function", describe_function(place->function));
	if (place->file) {
		json_object_set_new(frame, "file", describe_text(place->file));
		json_object_set_new(frame, "line", json_integer(place->line));
	}
	json_array_append_new(frames, frame);
}

static const char *text_attribute(Dwarf_Die *die, unsigned name)
{
	return dw.dwarf_formstring(dw.dwarf_attr_integrate(die, name, &(Dwarf_Attribute){ 0 }));
}

static Dwarf_Word number_attribute(Dwarf_Die *die, unsigned name)
{
	Dwarf_Word number = 0;

	dw.dwarf_formudata(dw.dwarf_attr_integrate(die, name, &(Dwarf_Attribute){ 0 }), &number);
	return number;
}

/* Adds the inlined calls at the address, and moves `place` to the outermost one's caller. */
static void add_inlined(json_t *frames, const json_t *raw, Dwarf_Die *unit, Dwarf_Addr address,
			struct place *place)
{
	Dwarf_Die *lexical = NULL, *scopes = NULL;
	Dwarf_Files *files = NULL;
	const int count = dw.dwarf_getscopes(unit, address, &lexical) > 0
				  ? dw.dwarf_getscopes_die(lexical, &scopes)
				  : 0;

	dw.dwarf_getsrcfiles(unit, &files, NULL);
	for (int i = 0; i < count; i++) {
		Dwarf_Die *scope = &scopes[i];

		if (dw.dwarf_tag(scope) != DW_TAG_inlined_subroutine)
			continue;
		add_frame(frames, raw,
			  &(struct place){ text_attribute(scope, DW_AT_linkage_name)
						   ?: text_attribute(scope, DW_AT_name),
					   place->file, place->line });
		place->file = dw.dwarf_filesrc(files, number_attribute(scope, DW_AT_call_file),
					       NULL, NULL);
		place->line = (int)number_attribute(scope, DW_AT_call_line);
	}
	free(scopes);
	free(lexical);
}

static void add_frames(json_t *frames, const json_t *raw)
{
	Dwfl_Module *module = module_of(raw);
	/* The call lies before the address that it returns to. */
	const Dwarf_Addr address = (Dwarf_Addr)output_number(raw, "address") - 1;
	struct place place = { .function =
				       module ? dw.dwfl_module_addrname(module, address) : NULL };
	Dwarf_Addr bias = 0;

	/* Each unit is asked, since clang writes no table of their addresses. */
	for (Dwarf_Die *unit = NULL;
	     module && (unit = dw.dwfl_module_nextcu(module, unit, &bias));) {
		Dwarf_Line *line = dw.dwarf_haspc(unit, address - bias) > 0
					   ? dw.dwarf_getsrc_die(unit, address - bias)
					   : NULL;

		if (!line)
			continue;
		place.file = dw.dwarf_linesrc(line, NULL, NULL);
		dw.dwarf_lineno(line, &place.line);
		add_inlined(frames, raw, unit, address - bias, &place);
		break;
	}
	add_frame(frames, raw, &place);
}

static const char *object_name(const json_t *frames, size_t index)
{
	return basename(output_text(json_array_get(frames, index), "object"));
}

/* A thread starts in the C library, and the first one in a stub of the program's before that. */
static size_t count_before_start(const json_t *frames)
{
	size_t end = json_array_size(frames);

	if (end > 2 && has_prefix(object_name(frames, end - 2), "libc.so"))
		end--;
	while (end > 1 && has_prefix(object_name(frames, end - 1), "libc.so"))
		end--;
	return end;
}

void symbols_resolve(json_t *stacks)
{
	json_t *stack;
	size_t index;

	json_array_foreach(stacks, index, stack) {
		const json_t *raw = json_object_get(stack, "frames");
		json_t *frames = json_array();

		for (size_t i = 0, end = count_before_start(raw); i < end; i++)
			add_frames(frames, json_array_get(raw, i));
		json_object_set_new(stack, "frames", frames);
	}
}

static bool is_of_rdma_core(const char *name)
{
	return has_prefix(name, "libibverbs.so") || has_prefix(name, "librdmacm.so") ||
	       strstr(name, "-rdmav");
}

/* Of the calls within rdma-core, only the one that the program made says anything. */
static size_t first_shown(const json_t *frames)
{
	size_t first = 0;

	while (first + 1 < json_array_size(frames) && is_of_rdma_core(object_name(frames, first)) &&
	       (is_of_rdma_core(object_name(frames, first + 1)) ||
		!request_text(json_array_get(frames, first), "function")))
		first++;
	return first;
}

static void print_frame(FILE *out, size_t number, const json_t *frame)
{
	const char *function = request_text(frame, "function"), *file = request_text(frame, "file");
	char line[1024];
	const int used = snprintf(line, sizeof(line), "        #%zu %.500s%s", number,
				  function ?: "", function ? " " : "");
	const size_t room = sizeof(line) - (size_t)used;

	if (file)
		(void)snprintf(line + used, room, "%s:%lld", file, output_number(frame, "line"));
	else
		(void)snprintf(line + used, room, "(%s+%#llx)", output_text(frame, "object"),
			       output_number(frame, "address"));
	(void)fprintf(out, "%s\n", make_printable(line));
}

void symbols_print(FILE *out, const json_t *stacks)
{
	json_t *stack;
	size_t index;

	json_array_foreach(stacks, index, stack) {
		const json_t *frames = json_object_get(stack, "frames");
		const size_t first = first_shown(frames);

		(void)fprintf(out, "    %s at:\n", output_text(stack, "role"));
		for (size_t i = first; i < json_array_size(frames); i++)
			print_frame(out, i - first, json_array_get(frames, i));
	}
}
