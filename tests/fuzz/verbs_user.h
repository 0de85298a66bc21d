/* fuzz/verbs_user.h: a program of the site with a uverbs device, as its provider would use it. */
#pragma once

#include "core/qp.h"
#include "fuzz/site.h"

#define EXTENDED(number) (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_##number)
#define USER_QKEY 0x1234
#define USER_SGES 4
#define USER_FIRST_PSN (PSN_MASK - 3)
#define USER_UDP_PORT 7000
#define ACCESS_ALL (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | ACCESS_REMOTE)

struct verbs_user {
	struct site_file file;
	uint32_t kind;
	bool tampers; /* with each command */
	uint16_t qps_made;
	/* What a connection will have. */
	enum ibv_mtu mtu;
	uint8_t timeout, retries, read_depth;
};

struct verbs_command {
	uint32_t number;
	struct bytes body; /* a plain one begins with ANSWER_ADDRESS if it has a response */
	size_t response_bytes;
	struct bytes driver, extra;
};

/* Makes the context too. */
void verbs_user_open(struct verbs_user *user, uint32_t program);
/* NULL if it has none. */
struct ucontext *verbs_user_context(const struct verbs_user *user);

/* Each returns the first word of the response, which is any new handle, or 0 on failure. */
uint32_t verbs_call(struct verbs_user *user, struct verbs_command command);
uint32_t verbs_alloc_pd(struct verbs_user *user);
uint32_t verbs_register(struct verbs_user *user, uint32_t pd, const uint8_t *start, uint32_t length,
			uint32_t access);
uint32_t verbs_alloc_window(struct verbs_user *user, uint32_t pd, enum ibv_mw_type type);
uint32_t verbs_create_cq(struct verbs_user *user, int32_t channel);
/* `file` is -1, or any number for a domain that is shared. */
uint32_t verbs_open_domain(struct verbs_user *user, int32_t file);
/* `domain` is 0 but for XRC. */
uint32_t verbs_create_srq(struct verbs_user *user, uint32_t pd, uint32_t domain, uint32_t cq);
/* An XRC target has its domain for `pd`. `srq` may be 0. */
uint32_t verbs_create_qp(struct verbs_user *user, enum ibv_qp_type type, uint32_t pd,
			 const uint32_t cqs[2], uint32_t srq);
/* Towards the other program. */
uint32_t verbs_create_ah(struct verbs_user *user, uint32_t pd, bool is_for_group);
void verbs_move_qp(struct verbs_user *user, uint32_t qp, enum ibv_qp_state state,
		   uint32_t peer_qpn);
void verbs_change_membership(struct verbs_user *user, uint32_t qp, bool attach);

/* NULL for a handle that is not the user's. */
struct qp_record *verbs_find_qp(const struct verbs_user *user, uint32_t qp);
/* The index of the GID that the user sends from, and the other program's GID. */
uint8_t verbs_gid_index(void);
union ibv_gid verbs_peer_gid(const struct verbs_user *user);
