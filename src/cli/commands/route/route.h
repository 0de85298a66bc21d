/* cli/commands/route/route.h: what `verbfab route` reports, and how it writes OpenSM's
 * dump files. */
#pragma once

#include "base/clock.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/report_file.h"
#include "routing/check.h"
#include "routing/dumps.h"
#include "routing/routing.h"
#include "topology/topology.h"
#include "traffic/traffic.h"

#include <jansson.h>

/* One run of the command. */
struct study {
	const struct arguments *arguments;
	struct topology topology;
	struct routing routing;		   /* with --tables, only its `routes` */
	struct topology_port *whole_ports; /* as they were before --without; else NULL */
	struct dumped_lanes lanes;	   /* zeroed without --tables */
	uint8_t lanes_given;		   /* by --lanes, or 0 */
	struct workload traffic;	   /* zeroed without --traffic */
	struct report_file picture;	   /* without a path unless --picture is given */
	json_t *report;
};

static inline double ms_since(uint64_t start_ns)
{
	return (double)(clock_now_ns() - start_ns) / NS_PER_MS;
}

/* Checks tables for the study's topology, and adds what it finds to `findings`. Returns 0 or
 * -errno. */
int route_judge(json_t *findings, const struct study *study, const struct routes *routes,
		struct error *err);

/* The ports with a LID that lie outside the part with the most hosts. NULL if memory ran out. */
json_t *cut_off_list(const struct topology *topology);

json_t *route_report_port(const struct topology *topology, struct port_ref port);

void route_report_add_check(json_t *report, const struct topology *topology,
			    const struct route_check *check,
			    const struct route_congestion *congestion);

void route_report_print(json_t *report);
/* Prints how many there are, and the first few. */
void route_print_ports(const char *title, const json_t *ports);
/* Writes a change such as "+12.5%", or nothing if there is none or it starts from 0. Returns
 * `text`. */
const char *route_format_change(char text[FORMAT_BYTES], double before, double after);

/* Prints a port as --without takes it. */
void route_print_port(const char *before, const json_t *port, const char *after);

/* Returns 0 or -EINVAL. */
int lanes_read_option(struct study *study, struct error *err);
/* Replaces a credit loop on one lane by what the routes' own lanes leave of it, and adds "lanes" to
 * `findings`. Returns 0 or -ENOMEM. */
int lanes_judge(json_t *findings, struct route_check *check, const struct study *study,
		const struct routes *routes);
void lanes_print(const json_t *lanes);

/* These do nothing without --traffic, and return 0 or -errno. The first reads the flows while the
 * topology is whole, and the second adds their loads to the report. */
int job_begin(struct study *study, struct error *err);
int job_measure(struct study *study, struct error *err);
void job_print(const json_t *traffic);

/* Writes a routed topology as the files that ibdmchk reads, and makes `folder` if it is missing.
 * Returns 0 or -errno. */
int dump_write(const char *folder, const struct topology *topology, const struct routing *routing,
	       struct error *err);
