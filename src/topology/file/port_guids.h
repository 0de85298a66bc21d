/* topology/file/port_guids.h: sees to it that no two ports share a GUID. */
#pragma once

#include "topology/file/reader.h"

/* Refuses duplicates that the file gave, and picks free GUIDs for the other ports. */
int port_guids_settle(struct reader *reader);
