/* topology/file/setting.h: reads a line such as "caguid=0x2c903000e0b72". */
#pragma once

#include "topology/file/reader.h"

void settings_init(struct settings *settings);

/* Returns 1 if `line` is a setting, 0 if it is not, or -errno. */
int setting_read(struct reader *reader, char *line);
