/* Has its own basename, as older programs do. The linker exports it, because libc has one too. */
#undef _GNU_SOURCE

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((visibility("default"))) void basename(void);

void basename(void)
{
	abort();
}

int main(void)
{
	if (open("/dev/null", O_RDONLY | O_CLOEXEC) >= 0)
		execlp("true", "true", NULL);
	return 1;
}
