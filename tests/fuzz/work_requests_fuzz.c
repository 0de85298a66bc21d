/* The rings of every adapter, with damaged entries and indexes, on both paths. */
#include "fuzz/fuzz.h"
#include "fuzz/pair.h"
#include "fuzz/posting.h"

const struct fuzz_target fuzz_target = { 200, CHOICES_MAX_BYTES, NULL, choices_make_seeds };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static fuzz_step *const steps[] = {
		post_send,	 post_send,    post_send, post_send,	    post_send, post_receive,
		post_receive,	 post_receive, scribble,  poll_completions, pair_move, pair_arm,
		pair_deregister, pair_resize,  site_wait, site_disturb,
	};

	choices_begin(data, size);
	pair_open(size && data[0] >= 48);
	choices_run(steps, ARRAY_SIZE(steps));
	pair_close();
	return 0;
}
