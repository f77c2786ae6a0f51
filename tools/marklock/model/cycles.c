// SPDX-License-Identifier: MIT
#include "model/cycles.h"
#include "util/array.h"

/*
 * Each thread is blocked on one lock at most. A writer that is closing it has a way out to each
 * reader, and any other contender has one: to the holder, or to that writer.
 */
struct node {
	int64_t domain; /* 0 if it has our IDs, which name it in all regions */
	uint64_t id;
	const struct claim *thread;
	const struct lock *lock;
	const struct claim *ways; /* those that the search has yet to take */
	size_t nr_ways;

	enum {
		UNSEEN,
		ON_PATH,
		DONE
	} mark;
	enum marklock_role behind; /* of the way last taken */
	struct node *previous;
	struct node *next;
};

struct graph {
	struct node *nodes;
	size_t count;
};

static struct node node_of(const struct lock *lock, const struct claim *thread)
{
	return (struct node){
		.domain = thread->own_ids ? lock->domain : 0,
		.id = thread->own_ids ? thread->identity : (uint64_t)thread->tid,
		.thread = thread,
		.lock = lock,
	};
}

static int by_thread(const void *left, const void *right)
{
	const struct node *a = left, *b = right;

	return compare(a->domain, b->domain) ?: compare(a->id, b->id);
}

static struct node *graph_find(const struct graph *graph, const struct node *like)
{
	return graph->count ? bsearch(like, graph->nodes, graph->count, sizeof(*like), by_thread) :
			      NULL;
}

/* A thread that has just been let in to read is still in the queue, but for a pthread lock's. */
static bool is_reader_too(const struct lock *lock, size_t nr_inside, const struct claim *contender)
{
	for (size_t i = 0; !lock->is_mutex && i < nr_inside; i++) {
		if (lock->claims[i].role == MARKLOCK_READER &&
		    lock->claims[i].identity == contender->identity)
			return true;
	}
	return false;
}

static void add_contenders(struct graph *graph, const struct lock *lock)
{
	const struct claim *ahead = lock_closer(lock) ?: lock_holder(lock);
	size_t nr_inside = lock_nr_inside(lock), first_reader = lock_holder(lock) ? 1 : 0;

	for (size_t i = nr_inside; i < lock->nr_claims; i++) {
		const struct claim *claim = &lock->claims[i];
		struct node node = node_of(lock, claim);

		if (claim->role != MARKLOCK_CONTENDER || !claim->blocked_ns || claim->moved_on ||
		    is_reader_too(lock, nr_inside, claim))
			continue;
		node.ways = claim->closing ? &lock->claims[first_reader] : ahead;
		node.nr_ways = claim->closing ? nr_inside - first_reader : ahead != NULL;
		array_push(graph->nodes, graph->count, node);
	}
}

static struct graph graph_of(const struct snapshot *snapshot)
{
	struct graph graph = {};

	for (size_t i = 0; i < snapshot->nr_locks; i++)
		add_contenders(&graph, snapshot->locks[i]);
	array_sort(graph.nodes, graph.count, sizeof(struct node), by_thread);
	return graph;
}

/* Set @node->next to the next blocked thread that @node waits for. False if there is no other. */
static bool advance(const struct graph *graph, struct node *node)
{
	while (node->nr_ways) {
		const struct claim *way = node->ways++;
		struct node like = node_of(node->lock, way);

		node->nr_ways--;
		node->behind = way->role;
		node->next = graph_find(graph, &like);
		/* A thread that has just got its lock is still in the queue, but owns no mutex yet. */
		if (node->next && (by_thread(node, &like) || node->lock->is_mutex))
			return true;
	}
	return false;
}

static void take_cycle(struct deadlocks *deadlocks, struct node *first)
{
	struct cycle cycle = {};

	for (struct node *node = first; node->mark != DONE; node = node->next) {
		struct link link = { *node->thread, node->lock, node->behind };

		array_push(cycle.links, cycle.nr_links, link);
		node->mark = DONE;
	}
	array_push(deadlocks->cycles, deadlocks->nr_cycles, cycle);
}

/* Search in depth from @node, which is unseen. */
static void search(struct deadlocks *deadlocks, const struct graph *graph, struct node *node)
{
	while (node) {
		node->mark = ON_PATH;
		if (!advance(graph, node)) {
			node->mark = DONE;
			node = node->previous;
		} else if (node->next->mark == UNSEEN) {
			node->next->previous = node;
			node = node->next;
		} else if (node->next->mark == ON_PATH) {
			take_cycle(deadlocks, node->next);
			node = node->next->previous;
		}
	}
}

static void forget_cycles(struct deadlocks *deadlocks)
{
	for (size_t i = 0; i < deadlocks->nr_cycles; i++)
		free(deadlocks->cycles[i].links);
	free(deadlocks->cycles);
	deadlocks->cycles = NULL;
	deadlocks->nr_cycles = 0;
}

void cycles_find(struct deadlocks *deadlocks)
{
	struct graph graph = graph_of(&deadlocks->snapshot);

	forget_cycles(deadlocks);
	for (size_t i = 0; i < graph.count; i++) {
		if (graph.nodes[i].mark == UNSEEN)
			search(deadlocks, &graph, &graph.nodes[i]);
	}
	free(graph.nodes);
}

void cycles_need_blocked_in(struct deadlocks *deadlocks, const struct snapshot *other)
{
	struct graph graph = graph_of(other);

	for (size_t i = 0; i < deadlocks->snapshot.nr_locks; i++) {
		struct lock *lock = deadlocks->snapshot.locks[i];

		for (size_t j = lock_nr_inside(lock); j < lock->nr_claims; j++) {
			struct node like = node_of(lock, &lock->claims[j]);
			const struct node *node = graph_find(&graph, &like);

			lock->claims[j].moved_on |= !node || node->lock->domain != lock->domain ||
						    node->thread->ticket != like.thread->ticket;
		}
	}
	free(graph.nodes);
}

void deadlocks_free(struct deadlocks *deadlocks)
{
	forget_cycles(deadlocks);
	snapshot_free(&deadlocks->snapshot);
}
