// SPDX-License-Identifier: GPL-2.0
/*
 * The stall watch. A successor, or a thread that owes a wake-up, can be stopped or kept off the CPU
 * while others sleep behind a free lock. So while a domain has sleepers in entry queues, a worker
 * looks at their locks. It wakes one only if two looks in a row found no holder that is bound to, and
 * no WAKE came between them.
 */
#include "snapshot.h"

/* Whether the exit of a live holder will wake a successor for the lock that @sleeper is blocked on. */
static enum ml_finding look(struct ml_domain *domain, const struct ml_thread_snapshot *sleeper)
{
	struct ml_thread_snapshot holder = { .impatient = true };
	enum ml_finding finding = ML_NO;
	struct ml_member *member;
	u32 word;

	if (!ml_peek_low_half(sleeper, &word))
		return ML_UNKNOWN;
	if (!marklock_word_inflated(word) || !(word & MARKLOCK_CONTENDED) ||
	    !marklock_word_holder(word))
		return ML_NO;

	spin_lock(&domain->lock);
	member = ml_domain_named(domain, marklock_word_holder(word));
	if (member)
		ml_peek_pin(&holder, member);
	spin_unlock(&domain->lock);

	if (member) {
		finding = ml_peek_holds(&holder, sleeper->blocking.lock, word);
		ml_peek_unpin(&holder);
	}
	return finding;
}

/* Whether to wake a sleeper of @queue after a look. @was_suspect is from the look before. */
static bool judge(struct ml_queue *queue, enum ml_finding finding, bool was_suspect)
{
	/* A WAKE during the look has cleared this. */
	bool stalled = was_suspect && queue->suspect;

	if (finding == ML_UNKNOWN) {
		queue->suspect = false;
		return ++queue->blind_looks > 1 && is_power_of_2(queue->blind_looks);
	}
	queue->blind_looks = 0;
	if (finding == ML_YES || stalled)
		queue->suspect = false;
	return finding == ML_NO && stalled;
}

/*
 * Look at the lock of @queue if it has a sleeper, and wake that if it is stalled. This drops the lock
 * of @bucket for a while, so @queue may be gone on return.
 */
static void watch_queue(struct ml_domain *domain, struct ml_bucket *bucket, struct ml_queue *queue,
			struct ml_wakeups *wakeups)
{
	struct ml_thread_snapshot sleeper = { .impatient = true };
	struct ml_member *member = ml_queue_first_asleep(queue);
	bool was_suspect = queue->suspect;
	u64 lock = queue->offset;
	enum ml_finding finding;

	if (!member)
		return;
	ml_domain_keep_watching(domain, bucket);
	ml_peek_pin(&sleeper, member);
	queue->suspect = true;
	spin_unlock(&bucket->lock);

	finding = look(domain, &sleeper);
	ml_peek_unpin(&sleeper);

	spin_lock(&bucket->lock);
	queue = ml_queue_find(bucket, MARKLOCK_QUEUE_ENTRY, lock);
	member = queue && judge(queue, finding, was_suspect) ? ml_queue_first_asleep(queue) : NULL;
	if (member) {
		ml_wakeups_add(wakeups, member, -ETIME);
		/* If this one cannot get a CPU either, the next stall wakes another. */
		ml_queue_rouse(member);
	}
}

/* The number of queues is limited, because threads can make new ones ahead of the walk. */
static void watch_bucket(struct ml_domain *domain, struct ml_bucket *bucket)
{
	unsigned int left = 2 * MARKLOCK_MAX_THREADS_PER_DOMAIN;
	struct ml_wakeups wakeups = {};
	struct ml_queue *queue;
	u64 from = 0;

	do {
		spin_lock(&bucket->lock);
		if (!from)
			clear_bit(bucket - domain->buckets, domain->watched);
		queue = ml_queue_from(bucket, MARKLOCK_QUEUE_ENTRY, from);
		from = queue ? queue->offset + 1 : 0;
		if (queue)
			watch_queue(domain, bucket, queue, &wakeups);
		spin_unlock(&bucket->lock);

		ml_wakeups_flush(&wakeups);
		cond_resched();
	} while (from && --left);

	if (from)
		ml_domain_keep_watching(domain, bucket);
}

/* The function of ml_domain.watch. */
void ml_watch_work(struct work_struct *work)
{
	struct ml_domain *domain = container_of(to_delayed_work(work), struct ml_domain, watch);
	unsigned int index;

	for_each_set_bit(index, domain->watched, MARKLOCK_BUCKETS)
		watch_bucket(domain, &domain->buckets[index]);
	ml_domain_watch_again(domain);
	ml_domain_unref(domain);
}
