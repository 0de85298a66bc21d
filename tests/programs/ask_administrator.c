/* Asks the subnet administrator, and prints the answer's status and then its data in hexadecimal:
 * ask_administrator METHOD ATTRIBUTE MASK RECORD [TIMES]. RECORD is in hexadecimal too. */
#include "cases.h"

#include <infiniband/umad.h>
#include <infiniband/umad_sa.h>
#include <stddef.h>

#define PATIENCE_MS 30000
#define REPLY_MAX (1 << 20)

int main(int argc, char **argv)
{
	if (argc < 5) {
		(void)fputs("usage: ask_administrator METHOD ATTRIBUTE MASK RECORD [TIMES]\n",
			    stderr);
		return 2;
	}

	const int fd = umad_open_port(NULL, 0);
	const int agent = umad_register(fd, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION,
					UMAD_RMPP_VERSION, NULL);
	void *request = calloc(1, umad_size() + sizeof(struct umad_sa_packet));
	void *reply = calloc(1, umad_size() + REPLY_MAX);
	struct umad_sa_packet *query = umad_get_mad(request);
	const struct umad_sa_packet *answer = umad_get_mad(reply);
	const size_t digits = strlen(argv[4]);
	umad_port_t port;
	int length = 0;

	query->mad_hdr =
		(struct umad_hdr){ UMAD_BASE_VERSION, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION,
				   (uint8_t)strtoul(argv[1], NULL, 0),
				   .attr_id = htobe16((uint16_t)strtoul(argv[2], NULL, 0)) };
	query->comp_mask = htobe64(strtoull(argv[3], NULL, 0));
	for (size_t i = 0; i < sizeof(query->data) && 2 * i < digits; i++)
		query->data[i] = (uint8_t)strtoul((char[]){ argv[4][2 * i], argv[4][2 * i + 1], 0 },
						  NULL, 16);
	OK(umad_get_port(NULL, 0, &port));
	umad_set_addr(request, (int)port.sm_lid, 1, 0, (int)UMAD_QKEY);
	umad_release_port(&port);
	for (unsigned long left = argc > 5 ? strtoul(argv[5], NULL, 0) : 1; left; left--) {
		length = REPLY_MAX;
		query->mad_hdr.tid = htobe64(left);
		OK(umad_send(fd, agent, request, sizeof(*query), PATIENCE_MS, 0));
		EQUAL(umad_recv(fd, reply, &length, -1), agent);
		EQUAL(umad_status(reply), 0);
	}
	printf("%d\n", be16toh(answer->mad_hdr.status));
	for (int i = offsetof(struct umad_sa_packet, data); i < length; i++)
		printf("%02x", ((const uint8_t *)answer)[i]);
	free(request);
	free(reply);
	return 0;
}
