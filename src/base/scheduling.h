/* base/scheduling.h: lets a thread take a processor from programs that spin. */
#pragma once

/* Needs no privilege, and changes neither the policy nor the share of processor time. */
void scheduling_ask_for_prompt_wakeups(void);
