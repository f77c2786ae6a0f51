// SPDX-License-Identifier: MIT
#include <string.h>

#include "cmd/top_interval.h"
#include "model/format.h"
#include "source/proc_marklock.h"
#include "util/array.h"
#include "util/fail.h"
#include "util/text.h"

static const char *const rated[] = { "parks", "waits", "handshakes", "revocations", "deaths" };

#define NR_RATED ARRAY_SIZE(rated)

static int read_counters(json_t **counters)
{
	json_decref(*counters);
	*counters = must(json_object());
	return module_loaded() ? module_stats(*counters) : STATUS_OK;
}

static bool was_seen(const struct lock *lock, const void *arg __attribute__((unused)))
{
	return lock->samples.contenders || lock->samples.waiters;
}

/* The last interval's locks stay for one more, so that their parks count from its end. */
int interval_begin(struct interval *interval)
{
	for (size_t i = 0; i < interval->seen.nr_locks; i++)
		interval->seen.locks[i]->samples = (struct samples){};
	interval->nr_samples = 0;
	return read_counters(&interval->counters_before);
}

static void add_lock(struct interval *interval, const struct lock *now)
{
	struct lock *lock = snapshot_add(&interval->seen, now);

	/* A monitor that has been made anew counts from zero. */
	if (lock->has_totals && now->has_totals)
		lock->samples.parks += now->totals.parks - (now->totals.parks < lock->totals.parks ?
								    0 :
								    lock->totals.parks);
	if (now->has_totals) {
		lock->has_totals = true;
		lock->totals = now->totals;
	}

	lock->state = now->state;
	lock->nr_claims = 0;
	for (size_t i = 0; i < now->nr_claims; i++) {
		const struct claim *claim = &now->claims[i];

		lock_add_claim(lock, claim);
		if (claim_dead(claim))
			continue;
		lock->samples.waiters += claim->role == MARKLOCK_WAITER;
		lock->samples.contenders += claim->role == MARKLOCK_CONTENDER;
		if (claim->role == MARKLOCK_CONTENDER &&
		    claim->blocked_ns > lock->samples.longest_ns)
			lock->samples.longest_ns = claim->blocked_ns;
	}
}

void interval_add(struct interval *interval, const struct snapshot *sample)
{
	interval->nr_samples++;
	for (size_t i = 0; i < sample->nr_locks; i++) {
		if (lock_longest_blocked(sample->locks[i]))
			add_lock(interval, sample->locks[i]);
	}
}

static int by_contention(const void *left, const void *right)
{
	const struct samples *a = &(*(const struct lock *const *)left)->samples;
	const struct samples *b = &(*(const struct lock *const *)right)->samples;

	if (a->contenders != b->contenders)
		return compare(b->contenders, a->contenders);
	return compare(b->longest_ns, a->longest_ns) ?: compare(b->waiters, a->waiters);
}

int interval_end(struct interval *interval, uint64_t length_ns)
{
	interval->length_ns = length_ns;
	snapshot_filter(&interval->seen, was_seen, NULL);
	array_sort(interval->seen.locks, interval->seen.nr_locks, sizeof(struct lock *),
		   by_contention);
	return read_counters(&interval->counters);
}

void interval_free(struct interval *interval)
{
	snapshot_free(&interval->seen);
	json_decref(interval->counters_before);
	json_decref(interval->counters);
}

static double mean(const struct interval *interval, uint64_t sum)
{
	return (double)sum / interval->nr_samples;
}

static double per_second(const struct interval *interval, uint64_t count)
{
	return (double)count * 1e9 / (double)interval->length_ns;
}

static double counter_rate(const struct interval *interval, const char *name)
{
	json_int_t before = json_integer_value(json_object_get(interval->counters_before, name));
	json_int_t after = json_integer_value(json_object_get(interval->counters, name));

	return per_second(interval, after > before ? (uint64_t)(after - before) : 0);
}

static void print_row(FILE *out, const struct interval *interval, const struct lock *lock)
{
	const struct claim *holder = lock_holder(lock);
	const struct samples *samples = &lock->samples;
	size_t nr_readers = holder ? 0 : lock_nr_inside(lock);
	const char *state = nr_readers ? "shared" : "-";
	char parks[24] = "-", tid[16] = "-";

	if (lock->has_totals)
		snprintf(parks, sizeof(parks), "%.0f", per_second(interval, samples->parks));
	if (holder && holder->tid)
		snprintf(tid, sizeof(tid), "%d%s", holder->tid, holder->own_ids ? "?" : "");

	fprintf(out, "%7.1f %7.1f %7s %7s %8s %-8s ", mean(interval, samples->contenders),
		mean(interval, samples->waiters), parks,
		samples->longest_ns ? duration_text(samples->longest_ns).text : "-", tid,
		holder ? holder->state : state);
	format_lock(out, lock);
	for (size_t i = 0; i < nr_readers; i++)
		fprintf(out, "%s %d%s", i ? "" : ", read by", lock->claims[i].tid,
			lock->claims[i].own_ids ? "?" : "");
	fputc('\n', out);
}

void interval_print(FILE *out, const struct interval *interval)
{
	fprintf(out, "Locks with blocked threads: %zu, in %u samples over %s\n",
		interval->seen.nr_locks, interval->nr_samples,
		duration_text(interval->length_ns).text);
	for (size_t i = 0; json_object_size(interval->counters) && i < NR_RATED; i++)
		fprintf(out, "%s%s %.0f%s", i ? ", " : "All, a second: ", rated[i],
			counter_rate(interval, rated[i]), i + 1 == NR_RATED ? "\n" : "");

	fputs("\nBLOCKED WAITING PARKS/S LONGEST   HOLDER STATE    LOCK\n", out);
	for (size_t i = 0; i < interval->seen.nr_locks; i++)
		print_row(out, interval, interval->seen.locks[i]);
}

static json_t *row_json(const struct interval *interval, const struct lock *lock)
{
	const struct samples *samples = &lock->samples;
	json_t *json = lock_json(lock);

	json_object_set_new(json, "blocked", json_real(mean(interval, samples->contenders)));
	json_object_set_new(json, "waiting", json_real(mean(interval, samples->waiters)));
	json_object_set_new(json, "parks_per_second",
			    lock->has_totals ? json_real(per_second(interval, samples->parks)) :
					       json_null());
	json_object_set_new(json, "longest_ns", json_integer((json_int_t)samples->longest_ns));
	json_object_set_new(json, "holder", claim_json(lock_holder(lock)));
	json_object_set_new(json, "readers", claims_json(lock, MARKLOCK_READER));
	return json;
}

json_t *interval_json(const struct interval *interval)
{
	json_t *rates = json_object(), *locks = json_array();

	for (size_t i = 0; json_object_size(interval->counters) && i < NR_RATED; i++)
		json_object_set_new(rates, rated[i], json_real(counter_rate(interval, rated[i])));
	for (size_t i = 0; i < interval->seen.nr_locks; i++)
		json_array_append_new(locks, row_json(interval, interval->seen.locks[i]));
	return json_pack("{s:I, s:i, s:o, s:o}", "interval_ns", (json_int_t)interval->length_ns,
			 "samples", interval->nr_samples, "per_second", rates, "locks", locks);
}
