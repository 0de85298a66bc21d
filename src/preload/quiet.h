/* preload/quiet.h: keeps valgrind from blaming the program for what an adapter would do unseen,
 * such as sending a buffer's uninitialised padding, and tells it of code that we patch. */
#pragma once

#if __has_include(<valgrind/valgrind.h>)
#include <valgrind/valgrind.h>
#define QUIET_BEGIN() VALGRIND_DISABLE_ERROR_REPORTING
#define QUIET_END() VALGRIND_ENABLE_ERROR_REPORTING
#define CODE_CHANGED(start, bytes) VALGRIND_DISCARD_TRANSLATIONS(start, bytes)
#else
#define CODE_CHANGED(start, bytes) ((void)0)
#define QUIET_BEGIN() ((void)0)
#define QUIET_END() ((void)0)
#endif
