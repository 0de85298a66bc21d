/* preload/umad_shortcut.h: tells which writes to a umad file cannot fail, and so need not wait for
 * the service. It lives in memory that forked children share, as they share the file. */
#pragma once

#include "uapi/umad/abi.h"

struct shortcut;

/* NULL when memory has run out. */
struct shortcut *shortcut_create(void);
void shortcut_destroy(struct shortcut *shortcut);

void shortcut_set_terms(struct shortcut *shortcut, const struct umad_terms *terms);
size_t shortcut_header_bytes(const struct shortcut *shortcut);
/* Of the longest record that a read may find. */
size_t shortcut_record_bytes(const struct shortcut *shortcut);

/* Must see every write. In doubt it says no, and the service judges. */
bool shortcut_admits(struct shortcut *shortcut, struct bytes written);
