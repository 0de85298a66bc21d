/* proto/service/control.h: what the verbfab command and the service agree on.
 *
 * The control socket is a stream of JSON objects, one on each line. A request has "command" and
 * "version". Its reply is {"result": ...} or {"error": TEXT, "code": ERRNO}, where EINVAL marks a
 * mistake of the user's. A connection has one request under way at a time. A descriptor that it
 * needs comes first, attached to a space. */
#pragma once

/* Raise the number when a request or a reply changes its meaning. */
#define CONTROL_VERSION VERBFAB_VERSION " (protocol 1)"
#define CONTROL_REQUEST_MAX (1 << 20)
/* A result of "join" or "up" with this member means that the subnet is still coming up. */
#define CONTROL_ASK_AGAIN "ask_again"

/* These names lie inside the fabric's directory. */
#define CONTROL_SOCKET "control.sock"
#define SERVICE_LOG "service.log"
#define SERVICE_LOG_MAX_BYTES (4 << 20)

/* The service is started as `verbfab-service DIRECTORY OPTIONS`, with OPTIONS in the form that
 * fabric_options_apply takes, its log on stderr, and these descriptors. */
enum service_descriptor {
	SERVICE_FD_DIRECTORY = 3, /* locked */
	SERVICE_FD_LISTENER,	  /* listens on CONTROL_SOCKET */
	SERVICE_FD_FOUNDER,	  /* a control connection to whoever started it */
	SERVICE_FD_END,
};
