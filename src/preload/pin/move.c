#include "preload/pin/move.h"

#include "datapath/page_move.h"
#include "preload/attachment.h"
#include "preload/pin/hiding.h"
#include "preload/pin/pieces.h"
#include "preload/rpc.h"

#define BATCH_MAX 256

/* Pinned pages within one mapping. */
struct stretch {
	struct stretch *next;
	struct span pages;
	struct piece *pieces;
	uint64_t hidden; /* 0 while they have no such address */
	int protection;
	enum keeping keeping;
	bool is_unmapped;
};

/* One request to the service, sent in as many messages as it needs. */
struct batch {
	enum request_kind kind;
	uint32_t count;
	int status;
};

static struct page_move batched[BATCH_MAX];

static void batch_send(struct batch *batch)
{
	struct rpc rpc = { .request = { .kind = batch->kind, .process = attachment.view.self },
			   .class = COMMAND_TEARDOWN,
			   .payload = { batched, batch->count * sizeof(batched[0]) } };

	if (batch->count)
		batch->status = rpc_call(&rpc) ?: batch->status;
	batch->count = 0;
}

static void batch_add(struct batch *batch, const struct piece *piece, uint16_t flags)
{
	batched[batch->count++] =
		(struct page_move){ .start = piece->registered,
				    .end = piece->registered + span_bytes(piece->interval.span),
				    .address = piece->interval.span.start,
				    .key = piece->pin->key,
				    .device = piece->pin->device,
				    .flags = flags };
	if (batch->count == BATCH_MAX)
		batch_send(batch);
}

void move_add(struct move *move, const struct mapping *mapping, enum keeping keeping, bool unmaps)
{
	struct span rest = mapping->span;

	for (struct span pages; !span_empty(pages = pins_first_stretch(rest));
	     rest.start = pages.end) {
		struct stretch *stretch = slab_take(pins_scratch(), sizeof(*stretch));

		if (!stretch) {
			move->lacks_memory = true;
			return;
		}
		*stretch = (struct stretch){ .pages = pages,
					     .protection = mapping->protection,
					     .keeping = keeping,
					     .is_unmapped = unmaps };
		*(move->last ? &move->last->next : &move->stretches) = stretch;
		move->last = stretch;
		move->lacks_memory |= !pieces_claim(pages, &stretch->pieces);
	}
}

/* Once the service has gone, nothing uses a region any more. */
static bool hold_regions(const struct move *move)
{
	struct batch batch = { .kind = REQUEST_HOLD_PAGES };

	for (const struct stretch *stretch = move->stretches; stretch; stretch = stretch->next)
		for (const struct piece *piece = stretch->pieces; piece; piece = piece->next_moving)
			batch_add(&batch, piece, 0);
	batch_send(&batch);
	return !batch.status || batch.status == -EIO;
}

static bool is_alias(const struct stretch *stretch)
{
	return stretch->keeping == KEEP_ALIAS || stretch->keeping == KEEP_ALIAS_OR_STAY;
}

static bool hide(struct stretch *stretch)
{
	if (!stretch->pieces || stretch->keeping == KEEP_FOLLOWING)
		return true;
	if (stretch->keeping == KEEP_NOTHING) {
		stretch->hidden = hide_zeros(stretch->pages);
		return stretch->hidden != 0;
	}
	if (stretch->keeping == KEEP_PAGES)
		stretch->hidden = hide_pages(stretch->pages);
	else if (is_alias(stretch))
		stretch->hidden = hide_alias(stretch->pages);
	if (stretch->hidden || stretch->keeping == KEEP_ALIAS_OR_STAY)
		return true;
	stretch->keeping = KEEP_COPY;
	stretch->hidden = hide_copy(stretch->pages, stretch->protection);
	return stretch->hidden != 0;
}

bool move_prepare(struct move *move)
{
	move->is_prepared = !move->lacks_memory && hold_regions(move);
	for (struct stretch *stretch = move->stretches; stretch && move->is_prepared;
	     stretch = stretch->next)
		move->is_prepared = hide(stretch);
	return move->is_prepared;
}

static struct span hidden_pages(const struct stretch *stretch)
{
	return (struct span){ stretch->hidden, stretch->hidden + span_bytes(stretch->pages) };
}

static void put_back(struct stretch *stretch)
{
	if (stretch->keeping != KEEP_PAGES)
		span_unmap(hidden_pages(stretch));
	else if (!span_relocate(hidden_pages(stretch), stretch->pages.start))
		return;
	stretch->hidden = 0;
}

/* Returns the flags for the service. */
static uint16_t settle_hidden(const struct stretch *stretch)
{
	if (stretch->keeping == KEEP_PAGES && stretch->protection != (PROT_READ | PROT_WRITE))
		span_protect(hidden_pages(stretch), PROT_READ | PROT_WRITE);
	span_advise(hidden_pages(stretch), MADV_DONTFORK);
	return (is_alias(stretch) ? 0 : PAGES_UNSHARED) |
	       (stretch->is_unmapped ? PAGES_UNMAPPED : 0);
}

static void finish(const struct move *move, const struct stretch *stretch, bool took_effect,
		   struct batch *batch)
{
	const bool was_hidden = stretch->pieces && stretch->pieces->is_hidden;
	uint64_t shift = 0;
	uint16_t flags = 0;

	if (stretch->hidden) {
		shift = stretch->hidden - stretch->pages.start;
		flags = settle_hidden(stretch);
	} else if (stretch->keeping == KEEP_FOLLOWING) {
		shift = took_effect ? move->shift : 0;
		flags = move->is_unshared ? PAGES_UNSHARED : 0;
	}
	for (struct piece *piece = stretch->pieces; piece; piece = piece->next_moving) {
		piece_move(piece, piece->interval.span.start + shift);
		piece->is_hidden |= stretch->hidden != 0;
		piece->is_moving = false;
		batch_add(batch, piece, flags | (--piece->pin->moving ? 0 : PAGES_LAST));
	}
	if (was_hidden && !stretch->is_unmapped && stretch->hidden)
		span_unmap(stretch->pages);
}

void move_finish(struct move *move, bool took_effect)
{
	struct batch batch = { .kind = REQUEST_MOVE_PAGES };

	for (struct stretch *stretch; (stretch = move->stretches);) {
		if (stretch->hidden && !took_effect)
			put_back(stretch);
		finish(move, stretch, took_effect, &batch);
		move->stretches = stretch->next;
		slab_give(pins_scratch(), stretch);
	}
	batch_send(&batch);
}
