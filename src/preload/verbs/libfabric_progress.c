/* A provider of libfabric that drives its adapter itself passes every hook by. So its sends and its
 * fi_cq_read ring the doorbells that have changed, and the latter counts as a poll. The way there
 * leads from fi_fabric through the tables of operations, whose layout is libfabric's ABI. */
#include "preload/imports.h"
#include "preload/library.h"
#include "preload/verbs/give_way.h"
#include "preload/verbs/poller.h"
#include "preload/verbs/verbs.h"

#include <string.h>

/* Places in the tables, which begin with their size. */
#define FABRIC_OPENS_DOMAIN 1
#define DOMAIN_OPENS_CQ 2
#define DOMAIN_OPENS_ENDPOINT 3
#define CQ_READS 1
#define MESSAGES_FIRST_SEND 4 /* send, sendv, sendmsg and inject */
#define MESSAGES_LAST_SEND 7

struct object {
	size_t class;
	void *context, *common_operations;
	void *_Atomic *operations;
};

struct endpoint {
	struct object object;
	void *connections;
	void *_Atomic *messages;
};

struct fabric_attributes {
	void *fabric;
	const char *name, *provider;
};

typedef int open_fabric_function(struct fabric_attributes *, struct object **, void *);
typedef int open_function(struct object *, void *, struct object **, void *);
typedef ssize_t read_function(struct object *, void *, size_t);
/* No send has more arguments, and each of them travels in a register. */
typedef ssize_t send_function(void *, void *, void *, void *, void *, void *);

static const char *provider;
static void *_Atomic real_open_fabric, *_Atomic real_open_domain, *_Atomic real_open_cq;
static void *_Atomic real_open_endpoint;
static void *_Atomic real_reads[3]; /* one for each format of completions */
static void *_Atomic real_sends[8]; /* those four, with and without a prefix for the headers */

/* A wrapper stands for one function for good. False if that is another. */
static bool wrap_operation(void *_Atomic *entry, void *_Atomic *real, void *wrapper)
{
	void *now = *entry, *known = NULL;

	if (library_holds(now))
		return true;
	if (!atomic_compare_exchange_strong(real, &known, now) && known != now)
		return false;
	import_redirect(&(struct import){ .entry = entry }, wrapper);
	return true;
}

/* Takes the first of the wrappers that is free, or that stands for this function. */
static void wrap_by_any(void *_Atomic *entry, void *_Atomic *reals, void *const *wrappers,
			size_t count)
{
	for (size_t i = 0; i < count && !wrap_operation(entry, &reals[i], wrappers[i]);)
		i++;
}

static ssize_t read_with(read_function *real, struct object *cq, void *entries, size_t count)
{
	poller_help();

	const ssize_t result = real(cq, entries, count);

	give_way_note_poll(result != -EAGAIN);
	return result;
}

#define DEFINE_READ(kind)                                                                          \
	static ssize_t read_##kind(struct object *cq, void *entries, size_t count)                 \
	{                                                                                          \
		return read_with((read_function *)real_reads[kind], cq, entries, count);           \
	}
DEFINE_READ(0)
DEFINE_READ(1)
DEFINE_READ(2)

static int open_cq(struct object *domain, void *attributes, struct object **cq, void *context)
{
	static void *const reads[ARRAY_SIZE(real_reads)] = { (void *)read_0, (void *)read_1,
							     (void *)read_2 };
	const int status = ((open_function *)real_open_cq)(domain, attributes, cq, context);

	if (!status)
		wrap_by_any(&(*cq)->operations[CQ_READS], real_reads, reads, ARRAY_SIZE(reads));
	return status;
}

static ssize_t follow_send(ssize_t result)
{
	poller_help();
	if (!result)
		give_way_note_work();
	return result;
}

#define EACH_SEND(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
#define DEFINE_SEND(kind)                                                                          \
	static ssize_t send_##kind(void *a, void *b, void *c, void *d, void *e, void *f)           \
	{                                                                                          \
		return follow_send(((send_function *)real_sends[kind])(a, b, c, d, e, f));         \
	}
#define LIST_SEND(kind) (void *)send_##kind,
EACH_SEND(DEFINE_SEND)

static int open_endpoint(struct object *domain, void *info, struct object **made, void *context)
{
	static void *const sends[ARRAY_SIZE(real_sends)] = { EACH_SEND(LIST_SEND) };
	const int status = ((open_function *)real_open_endpoint)(domain, info, made, context);

	for (size_t place = MESSAGES_FIRST_SEND; !status && place <= MESSAGES_LAST_SEND; place++)
		wrap_by_any(&container_of(*made, struct endpoint, object)->messages[place],
			    real_sends, sends, ARRAY_SIZE(sends));
	return status;
}

static int open_domain(struct object *fabric, void *info, struct object **domain, void *context)
{
	const int status = ((open_function *)real_open_domain)(fabric, info, domain, context);

	if (status)
		return status;
	wrap_operation(&(*domain)->operations[DOMAIN_OPENS_CQ], &real_open_cq, (void *)open_cq);
	wrap_operation(&(*domain)->operations[DOMAIN_OPENS_ENDPOINT], &real_open_endpoint,
		       (void *)open_endpoint);
	return 0;
}

static int open_fabric(struct fabric_attributes *attributes, struct object **fabric, void *context)
{
	const int status = ((open_fabric_function *)real_open_fabric)(attributes, fabric, context);

	if (!status && strcmp(attributes->provider, provider) == 0)
		wrap_operation(&(*fabric)->operations[FABRIC_OPENS_DOMAIN], &real_open_domain,
			       (void *)open_domain);
	return status;
}

static void wrap(const char *name, struct import import)
{
	if (strcmp(name, "fi_fabric") == 0)
		import_wrap(&import, real_open_fabric, (void *)open_fabric);
}

void libfabric_progress_watch(const char *name)
{
	void *found = settings_get()->hooks_are_off ? NULL : only_definition("fi_fabric");

	if (!found || found == real_open_fabric)
		return;
	provider = name;
	real_open_fabric = found;
	imports_visit("", wrap);
}
