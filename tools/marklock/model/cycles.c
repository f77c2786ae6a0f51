// SPDX-License-Identifier: MIT
#include "model/cycles.h"
#include "util/array.h"

/* Each thread is blocked on one lock at most, so each node has one way out. */
struct node {
	int64_t domain; /* 0 if it has our IDs, which name it in all regions */
	uint64_t id;
	const struct claim *thread;
	const struct lock *lock;
	struct node *next;
	const struct node *reached_from;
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

static struct graph graph_of(const struct snapshot *snapshot)
{
	struct graph graph = {};

	for (size_t i = 0; i < snapshot->nr_locks; i++) {
		const struct lock *lock = snapshot->locks[i];

		for (size_t j = 0; j < lock->nr_claims; j++) {
			const struct claim *claim = &lock->claims[j];

			if (claim->role == MARKLOCK_CONTENDER && claim->blocked_ns)
				array_push(graph.nodes, graph.count, node_of(lock, claim));
		}
	}
	array_sort(graph.nodes, graph.count, sizeof(struct node), by_thread);

	for (size_t i = 0; i < graph.count; i++) {
		struct node *node = &graph.nodes[i];
		const struct claim *holder = lock_holder(node->lock);
		struct node like = holder ? node_of(node->lock, holder) : *node;

		/* A thread that has just got its lock is still in the queue, but owns no mutex yet. */
		if (by_thread(node, &like) || (holder && node->lock->is_mutex))
			node->next = graph_find(&graph, &like);
	}
	return graph;
}

/* Follow the way from @start. Returns a node of the cycle that it ends in, if that is a new one. */
static const struct node *walk(struct node *start)
{
	struct node *node = start;

	if (start->reached_from)
		return NULL;
	for (; node && !node->reached_from; node = node->next)
		node->reached_from = start;
	return node && node->reached_from == start ? node : NULL;
}

void cycles_find(struct deadlocks *deadlocks)
{
	struct graph graph = graph_of(&deadlocks->snapshot);

	for (size_t i = 0; i < graph.count; i++) {
		const struct node *first = walk(&graph.nodes[i]), *node = first;
		struct cycle cycle = {};

		if (!first)
			continue;
		do {
			struct link link = { *node->thread, node->lock };

			array_push(cycle.links, cycle.nr_links, link);
			node = node->next;
		} while (node != first);
		array_push(deadlocks->cycles, deadlocks->nr_cycles, cycle);
	}
	free(graph.nodes);
}

static bool cycle_blocked_in(const struct cycle *cycle, const struct graph *graph)
{
	for (size_t i = 0; i < cycle->nr_links; i++) {
		struct node like = node_of(cycle->links[i].lock, &cycle->links[i].thread);
		const struct node *node = graph_find(graph, &like);

		if (!node || node->lock->domain != like.lock->domain ||
		    node->thread->ticket != like.thread->ticket)
			return false;
	}
	return true;
}

void cycles_keep_blocked_in(struct deadlocks *deadlocks, const struct snapshot *snapshot)
{
	struct graph graph = graph_of(snapshot);
	size_t kept = 0;

	for (size_t i = 0; i < deadlocks->nr_cycles; i++) {
		if (cycle_blocked_in(&deadlocks->cycles[i], &graph))
			deadlocks->cycles[kept++] = deadlocks->cycles[i];
		else
			free(deadlocks->cycles[i].links);
	}
	deadlocks->nr_cycles = kept;
	free(graph.nodes);
}

void deadlocks_free(struct deadlocks *deadlocks)
{
	for (size_t i = 0; i < deadlocks->nr_cycles; i++)
		free(deadlocks->cycles[i].links);
	free(deadlocks->cycles);
	snapshot_free(&deadlocks->snapshot);
}
