/* service/proc.h: reads the small files and the links of /proc. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* This much of a task's `status` has its name, its state and its parent. */
#define PROC_STATUS_HEAD_BYTES 256

/* As much of a file as fits. False if it is empty or cannot be read. */
bool proc_read(int directory, const char *name, char *text, size_t room);
/* The same for its first line. */
bool proc_read_line(int directory, const char *name, char *line, size_t room);
/* The same for a task's `status`. */
bool proc_read_status(int32_t tid, char *text, size_t room);
/* 0 if the text lacks the label. */
uint64_t proc_number_after(const char *text, const char *label, int base);
/* Of a link such as "pipe:[7]" or "socket:[7]", and else 0. */
ino_t proc_link_inode(const char *link);
