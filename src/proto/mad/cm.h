/* proto/mad/cm.h: the communication manager's messages. Offsets count from the end of the
 * MAD header. "Local" and "remote" are as the sender sees them. */
#pragma once

#include "proto/mad/mad.h"

/* The most private data that each message carries, in bytes. */
enum {
	CM_REQ_PRIVATE_SIZE = 92,
	CM_MRA_PRIVATE_SIZE = 222,
	CM_REJ_PRIVATE_SIZE = 148,
	CM_REP_PRIVATE_SIZE = 196,
	CM_RTU_PRIVATE_SIZE = 224,
	CM_DREQ_PRIVATE_SIZE = 220,
	CM_DREP_PRIVATE_SIZE = 224,
	CM_SIDR_REQ_PRIVATE_SIZE = 216,
	CM_SIDR_REP_PRIVATE_SIZE = 136,
};

/* IBA 12.6.7.2. A peer may send others. */
enum cm_reject_reason {
	CM_REJECT_NO_QP = 1,
	CM_REJECT_NO_RESOURCES = 3,
	CM_REJECT_TIMEOUT = 4,
	CM_REJECT_UNSUPPORTED = 5,
	CM_REJECT_INVALID_COMM_ID = 6,
	CM_REJECT_INVALID_SERVICE_ID = 8,
	CM_REJECT_INVALID_TRANSPORT = 9,
	CM_REJECT_STALE_CONNECTION = 10,
	CM_REJECT_INVALID_GID = 12,
	CM_REJECT_INVALID_MTU = 26,
	CM_REJECT_CONSUMER = 28,
	CM_REJECT_INVALID_CLASS_VERSION = 31,
	CM_REJECT_VENDOR_OPTION = 35,
};

/* IBA 12.11.2.1 */
enum cm_sidr_status {
	CM_SIDR_SUCCESS,
	CM_SIDR_UNSUPPORTED,
	CM_SIDR_REJECT,
	CM_SIDR_NO_QP,
	CM_SIDR_REDIRECT,
	CM_SIDR_UNSUPPORTED_VERSION,
};

#define CM_CLASS_VERSION 2
#define CM_PERMISSIVE_LID 0xffff

enum cm_attribute {
	CM_ATTRIBUTE_REQ = 0x10,
	CM_ATTRIBUTE_MRA,
	CM_ATTRIBUTE_REJ,
	CM_ATTRIBUTE_REP,
	CM_ATTRIBUTE_RTU,
	CM_ATTRIBUTE_DREQ,
	CM_ATTRIBUTE_DREP,
	CM_ATTRIBUTE_SIDR_REQ,
	CM_ATTRIBUTE_SIDR_REP,
};

/* Which message an MRA or a REJ answers. */
enum cm_subject {
	CM_SUBJECT_REQ,
	CM_SUBJECT_REP,
	CM_SUBJECT_OTHER,
};

enum cm_transport {
	CM_TRANSPORT_RC,
	CM_TRANSPORT_UC,
	CM_TRANSPORT_RD,
	CM_TRANSPORT_EXTENDED,
};

#define CM_EXTENDED_TRANSPORT_XRC 1

/* How every message of a connection begins, but for the REQ. */
#define CM_FIELDS(X)                                                                               \
	X(CM_LOCAL_ID, 0, 0, 32, HEX)                                                              \
	X(CM_REMOTE_ID, 4, 0, 32, HEX)
DEFINE_LAYOUT(CM, 8);

/* IBA 12.6.5 */
#define CM_REQ_FIELDS(X)                                                                           \
	X(CM_REQ_LOCAL_ID, 0, 0, 32, HEX)                                                          \
	X(CM_REQ_VENDOR_ID, 5, 0, 24, HEX)                                                         \
	X(CM_REQ_SERVICE_ID, 8, 0, 64, HEX)                                                        \
	X(CM_REQ_CA_GUID, 16, 0, 64, HEX)                                                          \
	X(CM_REQ_QKEY, 28, 0, 32, HEX)                                                             \
	X(CM_REQ_QPN, 32, 0, 24, HEX)                                                              \
	X(CM_REQ_RESPONDER_RESOURCES, 35, 0, 8, DECIMAL)                                           \
	X(CM_REQ_LOCAL_EECN, 36, 0, 24, HEX)                                                       \
	X(CM_REQ_INITIATOR_DEPTH, 39, 0, 8, DECIMAL)                                               \
	X(CM_REQ_REMOTE_EECN, 40, 0, 24, HEX)                                                      \
	X(CM_REQ_REMOTE_RESPONSE_TIMEOUT, 43, 0, 5, DECIMAL)                                       \
	X(CM_REQ_TRANSPORT, 43, 5, 2, DECIMAL)                                                     \
	X(CM_REQ_FLOW_CONTROL, 43, 7, 1, DECIMAL)                                                  \
	X(CM_REQ_STARTING_PSN, 44, 0, 24, HEX)                                                     \
	X(CM_REQ_LOCAL_RESPONSE_TIMEOUT, 47, 0, 5, DECIMAL)                                        \
	X(CM_REQ_RETRY_COUNT, 47, 5, 3, DECIMAL)                                                   \
	X(CM_REQ_PKEY, 48, 0, 16, HEX)                                                             \
	X(CM_REQ_MTU, 50, 0, 4, DECIMAL)                                                           \
	X(CM_REQ_RDC_EXISTS, 50, 4, 1, DECIMAL)                                                    \
	X(CM_REQ_RNR_RETRY_COUNT, 50, 5, 3, DECIMAL)                                               \
	X(CM_REQ_MAX_RETRIES, 51, 0, 4, DECIMAL)                                                   \
	X(CM_REQ_SRQ, 51, 4, 1, DECIMAL)                                                           \
	X(CM_REQ_EXTENDED_TRANSPORT, 51, 5, 3, DECIMAL)                                            \
	X(CM_REQ_PRIMARY_PATH, 52, 0, 352, BYTES)                                                  \
	X(CM_REQ_ALTERNATE_PATH, 96, 0, 352, BYTES)                                                \
	X(CM_REQ_PRIVATE_DATA, 140, 0, 8 * CM_REQ_PRIVATE_SIZE, BYTES)
DEFINE_LAYOUT(CM_REQ, MAD_DATA_SIZE);

/* Either path of a REQ. */
#define CM_PATH_FIELDS(X)                                                                          \
	X(CM_PATH_LOCAL_LID, 0, 0, 16, DECIMAL)                                                    \
	X(CM_PATH_REMOTE_LID, 2, 0, 16, DECIMAL)                                                   \
	X(CM_PATH_LOCAL_GID, 4, 0, 128, GID)                                                       \
	X(CM_PATH_REMOTE_GID, 20, 0, 128, GID)                                                     \
	X(CM_PATH_FLOW_LABEL, 36, 0, 20, HEX)                                                      \
	X(CM_PATH_RATE, 39, 2, 6, DECIMAL)                                                         \
	X(CM_PATH_TRAFFIC_CLASS, 40, 0, 8, DECIMAL)                                                \
	X(CM_PATH_HOP_LIMIT, 41, 0, 8, DECIMAL)                                                    \
	X(CM_PATH_SL, 42, 0, 4, DECIMAL)                                                           \
	X(CM_PATH_SUBNET_LOCAL, 42, 4, 1, DECIMAL)                                                 \
	X(CM_PATH_ACK_TIMEOUT, 43, 0, 5, DECIMAL)
DEFINE_LAYOUT(CM_PATH, 44);

/* IBA 12.6.6 */
#define CM_MRA_FIELDS(X)                                                                           \
	X(CM_MRA_LOCAL_ID, 0, 0, 32, HEX)                                                          \
	X(CM_MRA_REMOTE_ID, 4, 0, 32, HEX)                                                         \
	X(CM_MRA_SUBJECT, 8, 0, 2, DECIMAL)                                                        \
	X(CM_MRA_SERVICE_TIMEOUT, 9, 0, 5, DECIMAL)                                                \
	X(CM_MRA_PRIVATE_DATA, 10, 0, 8 * CM_MRA_PRIVATE_SIZE, BYTES)
DEFINE_LAYOUT(CM_MRA, MAD_DATA_SIZE);

/* IBA 12.6.7 */
#define CM_REJ_FIELDS(X)                                                                           \
	X(CM_REJ_LOCAL_ID, 0, 0, 32, HEX)                                                          \
	X(CM_REJ_REMOTE_ID, 4, 0, 32, HEX)                                                         \
	X(CM_REJ_SUBJECT, 8, 0, 2, DECIMAL)                                                        \
	X(CM_REJ_INFO_LENGTH, 9, 0, 7, DECIMAL)                                                    \
	X(CM_REJ_REASON, 10, 0, 16, DECIMAL)                                                       \
	X(CM_REJ_INFO, 12, 0, 576, BYTES)                                                          \
	X(CM_REJ_PRIVATE_DATA, 84, 0, 8 * CM_REJ_PRIVATE_SIZE, BYTES)
DEFINE_LAYOUT(CM_REJ, MAD_DATA_SIZE);

/* The information in a REJ for a time-out. */
#define CM_REJ_TIMEOUT_FIELDS(X) X(CM_REJ_TIMEOUT_CA_GUID, 0, 0, 64, HEX)
DEFINE_LAYOUT(CM_REJ_TIMEOUT, 8);

/* IBA 12.6.8 */
#define CM_REP_FIELDS(X)                                                                           \
	X(CM_REP_LOCAL_ID, 0, 0, 32, HEX)                                                          \
	X(CM_REP_REMOTE_ID, 4, 0, 32, HEX)                                                         \
	X(CM_REP_QKEY, 8, 0, 32, HEX)                                                              \
	X(CM_REP_QPN, 12, 0, 24, HEX)                                                              \
	X(CM_REP_VENDOR_ID_HIGH, 15, 0, 8, HEX)                                                    \
	X(CM_REP_EECN, 16, 0, 24, HEX)                                                             \
	X(CM_REP_VENDOR_ID_MIDDLE, 19, 0, 8, HEX)                                                  \
	X(CM_REP_STARTING_PSN, 20, 0, 24, HEX)                                                     \
	X(CM_REP_VENDOR_ID_LOW, 23, 0, 8, HEX)                                                     \
	X(CM_REP_RESPONDER_RESOURCES, 24, 0, 8, DECIMAL)                                           \
	X(CM_REP_INITIATOR_DEPTH, 25, 0, 8, DECIMAL)                                               \
	X(CM_REP_TARGET_ACK_DELAY, 26, 0, 5, DECIMAL)                                              \
	X(CM_REP_FAILOVER, 26, 5, 2, DECIMAL)                                                      \
	X(CM_REP_FLOW_CONTROL, 26, 7, 1, DECIMAL)                                                  \
	X(CM_REP_RNR_RETRY_COUNT, 27, 0, 3, DECIMAL)                                               \
	X(CM_REP_SRQ, 27, 3, 1, DECIMAL)                                                           \
	X(CM_REP_CA_GUID, 28, 0, 64, HEX)                                                          \
	X(CM_REP_PRIVATE_DATA, 36, 0, 8 * CM_REP_PRIVATE_SIZE, BYTES)
DEFINE_LAYOUT(CM_REP, MAD_DATA_SIZE);

/* IBA 12.6.9 */
#define CM_RTU_FIELDS(X)                                                                           \
	X(CM_RTU_LOCAL_ID, 0, 0, 32, HEX)                                                          \
	X(CM_RTU_REMOTE_ID, 4, 0, 32, HEX)                                                         \
	X(CM_RTU_PRIVATE_DATA, 8, 0, 8 * CM_RTU_PRIVATE_SIZE, BYTES)
DEFINE_LAYOUT(CM_RTU, MAD_DATA_SIZE);

/* IBA 12.6.10 */
#define CM_DREQ_FIELDS(X)                                                                          \
	X(CM_DREQ_LOCAL_ID, 0, 0, 32, HEX)                                                         \
	X(CM_DREQ_REMOTE_ID, 4, 0, 32, HEX)                                                        \
	X(CM_DREQ_REMOTE_QPN, 8, 0, 24, HEX)                                                       \
	X(CM_DREQ_PRIVATE_DATA, 12, 0, 8 * CM_DREQ_PRIVATE_SIZE, BYTES)
DEFINE_LAYOUT(CM_DREQ, MAD_DATA_SIZE);

/* IBA 12.6.11 */
#define CM_DREP_FIELDS(X)                                                                          \
	X(CM_DREP_LOCAL_ID, 0, 0, 32, HEX)                                                         \
	X(CM_DREP_REMOTE_ID, 4, 0, 32, HEX)                                                        \
	X(CM_DREP_PRIVATE_DATA, 8, 0, 8 * CM_DREP_PRIVATE_SIZE, BYTES)
DEFINE_LAYOUT(CM_DREP, MAD_DATA_SIZE);

/* IBA 12.11.1 */
#define CM_SIDR_REQ_FIELDS(X)                                                                      \
	X(CM_SIDR_REQ_ID, 0, 0, 32, HEX)                                                           \
	X(CM_SIDR_REQ_PKEY, 4, 0, 16, HEX)                                                         \
	X(CM_SIDR_REQ_SERVICE_ID, 8, 0, 64, HEX)                                                   \
	X(CM_SIDR_REQ_PRIVATE_DATA, 16, 0, 8 * CM_SIDR_REQ_PRIVATE_SIZE, BYTES)
DEFINE_LAYOUT(CM_SIDR_REQ, MAD_DATA_SIZE);

/* IBA 12.11.2 */
#define CM_SIDR_REP_FIELDS(X)                                                                      \
	X(CM_SIDR_REP_ID, 0, 0, 32, HEX)                                                           \
	X(CM_SIDR_REP_STATUS, 4, 0, 8, DECIMAL)                                                    \
	X(CM_SIDR_REP_INFO_LENGTH, 5, 0, 8, DECIMAL)                                               \
	X(CM_SIDR_REP_VENDOR_ID_HIGH, 6, 0, 16, HEX)                                               \
	X(CM_SIDR_REP_QPN, 8, 0, 24, HEX)                                                          \
	X(CM_SIDR_REP_VENDOR_ID_LOW, 11, 0, 8, HEX)                                                \
	X(CM_SIDR_REP_SERVICE_ID, 12, 0, 64, HEX)                                                  \
	X(CM_SIDR_REP_QKEY, 20, 0, 32, HEX)                                                        \
	X(CM_SIDR_REP_INFO, 24, 0, 576, BYTES)                                                     \
	X(CM_SIDR_REP_PRIVATE_DATA, 96, 0, 8 * CM_SIDR_REP_PRIVATE_SIZE, BYTES)
DEFINE_LAYOUT(CM_SIDR_REP, MAD_DATA_SIZE);

/* NULL for an attribute that is not one of these messages. */
const struct layout *cm_message_layout(uint16_t attribute);

/* The private data, which is the last field of each message. */
static inline struct field cm_private_field(const struct layout *message)
{
	return *message->fields[message->field_count - 1];
}
