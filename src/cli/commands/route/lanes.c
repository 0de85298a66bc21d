/* cli/commands/route/lanes.c: judges a credit loop by the lanes that the routes have, and says what
 * that verdict rests on. */
#include "base/numbers.h"
#include "cli/commands/route/route.h"
#include "cli/output.h"
#include "client/control_values.h"

#include <errno.h>

static const char *const source_names[] = {
	[LANES_UNKNOWN] = "none",
	[LANES_OF_SL2VL] = "sl2vl",
	[LANES_OF_LOG] = "log",
	[LANES_OF_PATHS] = "path SLs",
};

int lanes_read_option(struct study *study, struct error *err)
{
	const char *text = arguments_value(study->arguments, "lanes");
	uint64_t count = 0;

	if (text && !parse_whole(text, 1, DATA_LANES, &count))
		return fail(err, EINVAL, "--lanes %.40s is no number of data lanes; give 1 to %d",
			    text, DATA_LANES);
	study->lanes_given = (uint8_t)count;
	return 0;
}

static json_t *describe_source(const struct study *study)
{
	const struct dumped_lanes *lanes = &study->lanes;

	if (study->lanes_given)
		return json_pack("{ss}", "source", "option");
	return json_pack("{ss so* so*}", "source", source_names[lanes->source], "file",
			 *lanes->file ? describe_text(lanes->file) : NULL, "engine",
			 *lanes->engine ? describe_text(lanes->engine) : NULL);
}

int lanes_judge(json_t *findings, struct route_check *check, const struct study *study,
		const struct routes *routes)
{
	const uint32_t available = study->lanes_given ?: study->lanes.available;
	const bool is_exact = !study->lanes_given && study->lanes.source == LANES_OF_PATHS;
	/* On one lane, it is still worth knowing whether more would do. */
	const struct lane_plan layers = { .lanes = available > 1 ? study->lanes_given
								 : USUAL_LANES };
	const bool takes_dump = is_exact || (!study->lanes_given && available > 1);
	struct lane_check result;

	if (!available || !check->credit_loop.length)
		return 0;

	const int status = route_check_lanes(&result, &study->topology, routes,
					     takes_dump ? &study->lanes.plan : &layers);
	json_t *facts = describe_source(study);

	json_object_update_new(
		facts,
		json_pack("{si so}", "available", available, "needed",
			  result.is_loop_free ? json_integer(result.lanes_used) : json_null()));
	json_object_set_new(findings, "lanes", facts);
	if (is_exact || (available > 1 && result.is_loop_free)) {
		credit_loop_release(&check->credit_loop);
		check->credit_loop = result.loop;
	} else {
		credit_loop_release(&result.loop);
	}
	return status;
}

static void print_source(const json_t *lanes)
{
	const long long available = output_number(lanes, "available");

	if (output_is(lanes, "source", "option"))
		printf("Lanes: %lld, by --lanes\n", available);
	else if (output_is(lanes, "source", "log"))
		printf("Lanes: %lld, since %s names the engine %s\n", available,
		       output_text(lanes, "file"), output_text(lanes, "engine"));
	else if (output_is(lanes, "source", "sl2vl"))
		printf("Lanes: %lld, by %s; no log names the engine\n", available,
		       output_text(lanes, "file"));
	else
		puts("Lanes: 1, since the dump has no SLs of paths, and no log of OpenSM");
}

void lanes_print(const json_t *lanes)
{
	const long long available = output_number(lanes, "available");
	const long long needed = output_number(lanes, "needed");

	if (output_is(lanes, "source", "path SLs")) {
		printf("Lanes: each route was checked on its SL in %s\n",
		       output_text(lanes, "file"));
		return;
	}
	print_source(lanes);
	if (!needed)
		printf("  no way was found to spread the routes over %lld lanes without a loop\n",
		       available > 1 ? available : USUAL_LANES);
	else if (available > 1)
		printf("  the routes loop on one lane, and can be spread over %lld without a loop\n"
		       "  that the manager gives paths such SLs is assumed, not checked\n",
		       needed);
	else
		printf("  the routes could be spread over %lld lanes without a loop, as dfsssp and "
		       "lash do\n",
		       needed);
	if (needed && output_is(lanes, "source", "none"))
		puts("  if the manager does so, give its log with --tables, or give --lanes");
}
