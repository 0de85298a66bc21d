/* preload/hidden.h: keeps our descriptors out of the program's way. All of it is signal-safe.
 *
 * The program may dup2 onto any number. So a hidden descriptor has a home, the variable that holds
 * its number or -1, and moves when its number is wanted. We make and use descriptors only inside a
 * section, during which the program replaces none. Sections nest, and never wait for each other. */
#pragma once

#include <stdbool.h>

void hidden_enter(void);
void hidden_leave(void);

/* In a section. Takes `fd` over, and returns its new number, close-on-exec, or -1 with errno set.
 * If `*home` has a descriptor already, that one stays and is returned. Without a home it cannot
 * move, and dup2 waits until it is closed. A negative `fd` comes back as it is. */
int fd_hide(int fd, int *home);
/* In a section. The descriptor at `home`, or -1 if there is none or a raw call has closed it. */
int hidden_fd(int *home);
void hidden_close(int *home);

/* Does nothing to a number that the program has taken. */
void fd_close_hidden(int fd);

/* False once a raw call has closed it. */
bool fd_is_hidden(int fd);
/* Whether we have hidden one with this number, and have not let go of it. Makes no system call. */
bool fd_was_hidden(int fd);
/* The lowest hidden descriptor that is at least `from`, or -1. */
int fd_next_hidden(int from);

/* Keeps sections out, unless one is under way. Defer signals first. */
bool hidden_try_lock(void);
void hidden_unlock(void);
/* Under that lock. Frees the number if it is ours. False if it has no home, or nowhere to go. */
bool hidden_vacate(int fd);
