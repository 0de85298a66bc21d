/* soak SCENE COUNT SEED VERBFAB ACTOR NODE INDEX NODE INDEX NODE INDEX: plays a scene on the fabric
 * that it runs on, with the program ACTOR on three nodes. */
#include "cast.h"
#include "scenes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_NODE 6

static const struct scene {
	const char *name;
	void (*play)(uint32_t count);
} scenes[] = { { "chaos", scene_chaos },
	       { "scribble", scene_scribble },
	       { "steps", scene_steps },
	       { "stops", scene_stops },
	       { 0 } };

int main(int argc, char **argv)
{
	const struct scene *scene = scenes;

	EXPECT(argc == FIRST_NODE + 2 * SURVIVORS, "tests/soak/stage.py runs this program");
	while (scene->name && strcmp(scene->name, argv[1]) != 0)
		scene++;
	EXPECT(scene->name, "there is no scene %s", argv[1]);
	(void)setvbuf(stdout, NULL, _IONBF, 0);
	cast.verbfab = argv[4];
	cast.program = argv[5];
	for (int i = 0; i < SURVIVORS; i++)
		cast.nodes[i] =
			(struct node){ argv[FIRST_NODE + 2 * i], argv[FIRST_NODE + 2 * i + 1] };
	cast_prepare_board((uint32_t)strtoul(argv[3], NULL, 10));
	board->only_short_messages = scene->play == scene_steps || scene->play == scene_stops;
	cast_start_survivors();
	scene->play((uint32_t)strtoul(argv[2], NULL, 10));
	cast_end_survivors();
	printf("%u kills\n", cast.kills);
	return 0;
}
