/* preload/listing.h: makes a directory stream list what the program can open: the tree's entries
 * in place of the host's RDMA entries, and its devices as character devices. */
#pragma once

#include <dirent.h>

/* As readdir, with `read_next` as libc's own. */
struct dirent *listing_read(DIR *stream, struct dirent *(*read_next)(DIR *stream));

/* Call it when a stream is closed or moved. Keeps errno. */
void listing_forget(DIR *stream);
