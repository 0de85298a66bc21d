/* preload/pin/sanitizer.h: follows a sanitizer's allocator, whose system calls pass libc by. */
#pragma once

/* Call it once. It does nothing in a program that has no sanitizer. */
void sanitizer_watch_frees(void);
