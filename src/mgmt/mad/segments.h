/* mgmt/mad/segments.h: what RMPP sends: a message's segments within the receiver's window, and
 * the ACKs, STOPs and ABORTs of both sides (IBA 13.6.5). */
#pragma once

#include "mgmt/mad/transaction.h"
#include "proto/mad/rmpp.h"

/* `length` is the message's own, without padding. */
void segments_prepare(struct transaction *transaction, size_t length);
/* Sends what the window allows after the last ACK. Returns as mad_send. */
int segments_resend(struct transaction *transaction);
/* It may end the transaction. */
void segments_acknowledge(struct transaction *transaction, const struct mad_datagram *ack);
void segments_abort(const struct transaction *transaction, enum rmpp_status status);

/* Both answer a datagram that has been received. */
void rmpp_acknowledge(const struct mad_datagram *data, uint32_t segment, uint32_t window_last);
void rmpp_refuse(const struct mad_datagram *datagram, enum rmpp_type type, enum rmpp_status status);
