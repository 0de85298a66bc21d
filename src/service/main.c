/* service/main.c: the entry point of a fabric's service, which only the command starts. */
#include "service/service.h"

#include <stdio.h>

int main(int argc, char **argv)
{
	if (argc != 3) {
		(void)fputs("verbfab-service is started by verbfab; run `verbfab up` instead\n",
			    stderr);
		return 2;
	}
	return service_run(argv[1], argv[2]);
}
