#include "preload/shortage.h"

#include "base/shortage.h"

#include <errno.h>
#include <stdatomic.h>

int shortage_noted(int status)
{
	static atomic_flag of_program = ATOMIC_FLAG_INIT, of_service = ATOMIC_FLAG_INIT;

	if (status == -EMFILE && !atomic_flag_test_and_set(&of_program))
		log_warning("this program has run out of descriptors; %s", shortage_remedy(EMFILE));
	else if (status == -ENFILE && !atomic_flag_test_and_set(&of_service))
		log_warning("the fabric's service has run out of descriptors; end some programs, "
			    "or raise `ulimit -Hn` and start the fabric again");
	return status;
}

void shortage_of_service_memory(void)
{
	static atomic_flag has_warned = ATOMIC_FLAG_INIT;

	if (!atomic_flag_test_and_set(&has_warned))
		log_warning("the fabric's service has run out of memory; %s and start it again",
			    shortage_remedy(ENOMEM));
}
