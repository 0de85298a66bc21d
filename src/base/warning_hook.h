/* base/warning_hook.h: lets a program clear the terminal's line before log_warning writes there. */
#pragma once

/* NULL unless the program sets it. */
extern void (*log_before_warning)(void);
