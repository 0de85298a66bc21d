#include "uapi/failure.h"

#include "core/registry.h"

#include <errno.h>

struct error *failure_reason(const struct ufile *file)
{
	return &file->node->fabric->registry->refusal;
}

void failure_forget(const struct ufile *file)
{
	failure_reason(file)->code = 0;
}

static bool is_mistake(int code)
{
	return code != EINPROGRESS && code != EAGAIN && code != EOPNOTSUPP &&
	       code != EPROTONOSUPPORT && code != ENOSYS;
}

static const char *usual_reason(int code)
{
	switch (code) {
	case ENOMEM:
		return "the adapter or the host has no room for it; free some resources, or ask "
		       "for less";
	case EMFILE:
		return "the fabric has no file descriptor left; raise `ulimit -n` before starting "
		       "it";
	case EFAULT:
	case ENOSPC:
		return "the command or its response has no valid buffer; check the pointers and "
		       "sizes";
	case EBADF:
		return "a descriptor is closed, or belongs to another context; check the channel";
	case ENOENT:
		return "a handle names an object that is destroyed or belongs to another context; "
		       "check its lifetime";
	default:
		return "an argument is not valid; check each against the manual page";
	}
}

void failure_explain(const struct ufile *file, const struct failed_call *call)
{
	const struct error *reason = failure_reason(file);
	const int code = -call->status;
	const bool has_reason = reason->code == code;

	if (!is_mistake(code) || (has_reason && !reason->text[0]))
		return;

	const struct device *device = file->device ?: file->node->devices[0];

	explain(&file->node->fabric->registry->view,
		call->is_injected ? EXPLAIN_FAULT : EXPLAIN_ERROR,
		(struct explain_subject){ device->hca, call->pid, call->qpn },
		"%s failed with %s: %s", call->name, strerrorname_np(code),
		has_reason ? reason->text : usual_reason(code));
}
