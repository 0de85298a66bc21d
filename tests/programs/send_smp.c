/* Sends one directed SMP, and prints the answer's data in hexadecimal:
 * send_smp PATH ATTRIBUTE MODIFIER [DATA]. PATH is like 0,1,3. With DATA, it is a Set. */
#include "cases.h"

#include <infiniband/umad.h>
#include <infiniband/umad_sm.h>

#define PATIENCE_MS 30000
#define PERMISSIVE_LID 0xffff

static void set_path(struct umad_smp *smp, char *text)
{
	while ((text = strchr(text, ',')) && smp->hop_cnt < UMAD_SMP_MAX_HOPS - 1)
		smp->initial_path[++smp->hop_cnt] = (uint8_t)strtoul(text + 1, &text, 10);
}

static void set_data(struct umad_smp *smp, const char *text)
{
	smp->method = UMAD_METHOD_SET;
	for (size_t i = 0; i < sizeof(smp->data) && text[0] && text[1]; i++, text += 2)
		smp->data[i] = (uint8_t)strtoul((char[]){ text[0], text[1], 0 }, NULL, 16);
}

int main(int argc, char **argv)
{
	if (argc < 4) {
		(void)fputs("usage: send_smp PATH ATTRIBUTE MODIFIER [DATA]\n", stderr);
		return 2;
	}

	const int fd = umad_open_port(NULL, 0);
	const int agent = umad_register(fd, UMAD_CLASS_SUBN_DIRECTED_ROUTE, 1, 0, NULL);
	void *message = calloc(1, umad_size() + sizeof(struct umad_smp));
	struct umad_smp *smp = umad_get_mad(message);
	int length = sizeof(*smp);

	*smp = (struct umad_smp){ .base_version = 1,
				  .mgmt_class = UMAD_CLASS_SUBN_DIRECTED_ROUTE,
				  .class_version = 1,
				  .method = UMAD_METHOD_GET,
				  .tid = htobe64(1),
				  .attr_id = htobe16((uint16_t)strtoul(argv[2], NULL, 0)),
				  .attr_mod = htobe32((uint32_t)strtoul(argv[3], NULL, 0)),
				  .dr_slid = PERMISSIVE_LID,
				  .dr_dlid = PERMISSIVE_LID };
	set_path(smp, argv[1]);
	if (argc > 4)
		set_data(smp, argv[4]);
	umad_set_addr(message, PERMISSIVE_LID, 0, 0, 0);
	OK(umad_send(fd, agent, message, length, PATIENCE_MS, 0));
	EQUAL(umad_recv(fd, message, &length, -1), agent);
	EQUAL(umad_status(message), 0);
	EQUAL(be16toh(smp->status), UMAD_SMP_DIRECTION);
	for (size_t i = 0; i < sizeof(smp->data); i++)
		printf("%02x", smp->data[i]);
	free(message);
	return 0;
}
