#include "routing/repair/history.h"

#include <stdlib.h>

void repair_history_destroy(struct repair_history *history)
{
	if (!history)
		return;
	journal_destroy(&history->journal);
	graph_destroy(&history->graph);
	free(history);
}
