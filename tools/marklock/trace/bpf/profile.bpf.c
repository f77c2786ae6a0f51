// SPDX-License-Identifier: MIT
/*
 * The BPF program of `marklock trace`: it totals the time that threads are blocked, by site.
 *
 * A blocked thread can wake and sleep again, so one enter or wait is a spell of sleeps under
 * one ticket. A spell counts once, and lasts from its first park to its last unpark. Nothing marks
 * the last, so each unpark adds the time since the one before.
 */
#include "files.bpf.h"

#include <bpf/usdt.bpf.h>
#include <marklock/ioctl.h>

#define MAX_RETRIES 8

/* What the tracepoints and the USDT probes both tell. The addresses are the thread's. */
struct sleep {
	__u64 slot;
	__u64 ticket;
	__s64 offset;
	__u64 name;
	__u64 class_name;
	bool waiting;
};

/* A thread's latest spell. Only that thread changes it, until flush(). */
struct spell {
	__u64 slot;
	__u64 ticket;
	__u64 began;
	__u64 charged; /* up to this time */
	__u32 pid;
	__u32 loss; /* why it is not in the totals yet */
	bool counted;
	bool asleep;
	struct mapping mapping; /* of the last frame */
	union {
		struct profile_site site;
		struct {
			char before_frames[__builtin_offsetof(struct profile_site, frames)];
			__u64 addresses[PROFILE_DEPTH]; /* each is replaced by its frame */
		};
	};
};

/* The command sizes both. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, __u64); /* the task */
	__type(value, struct spell);
} spells SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct profile_site);
	__type(value, struct profile_total);
} totals SEC(".maps");

const volatile __u64 page_size;

__u64 started_ns;
__u64 stopped_ns;
__u64 losses[PROFILE_LOSSES];

static const struct spell no_spell;
static const struct profile_total no_total;

static long place_frame(__u32 index, struct spell **context)
{
	struct spell *spell = *context;
	struct mapping *mapping = &spell->mapping;
	struct profile_frame frame = {};
	__u64 address, i = index;

	barrier_var(i);
	if (i >= PROFILE_DEPTH)
		return 1;

	/* A return address may be the first of the next line, or even of the next function. */
	address = spell->addresses[i] - (i > 0);
	if (address < mapping->start || address >= mapping->end) {
		struct mapping found = {};

		if (find_mapping(address, &found) == -EBUSY)
			spell->loss = PROFILE_LOSS_BUSY;
		*mapping = found;
	}
	/* Beyond a function that keeps no frame pointer, the chain leads anywhere. */
	if (!(mapping->flags & VM_EXEC))
		return 1;

	if (mapping->file) {
		frame.file = file_id(mapping);
		frame.offset = address - mapping->start + mapping->page * page_size;
		if (!frame.file)
			spell->loss = PROFILE_LOSS_SITES;
	}
	spell->site.frames[i] = frame;
	spell->site.depth = i + 1;
	return 0;
}

static long clear_frame(__u32 index, struct spell **context)
{
	struct spell *spell = *context;
	__u64 i = index + (__u64)spell->site.depth;

	barrier_var(i);
	if (i >= PROFILE_DEPTH)
		return 1;
	spell->addresses[i] = 0;
	return 0;
}

static void find_stack(void *ctx, struct spell *spell)
{
	/* It zeroes what it does not fill, and nothing is mapped at 0. */
	bpf_get_stack(ctx, spell->addresses, sizeof(spell->addresses), BPF_F_USER_STACK);
	spell->mapping = (struct mapping){};
	spell->site.depth = 0;
	bpf_loop(PROFILE_DEPTH, place_frame, &spell, 0);
	bpf_loop(PROFILE_DEPTH, clear_frame, &spell, 0);
}

/* A thread's slot lies in its domain's own memory, even if the region's data does not. */
static void find_lock(const struct sleep *sleep, struct spell *spell)
{
	struct task_struct *process = BPF_CORE_READ(bpf_get_current_task_btf(), group_leader);
	struct profile_lock *lock = &spell->site.lock;
	struct mapping mapping = {};

	*lock = (struct profile_lock){ .offset = sleep->offset };
	if (find_mapping(sleep->slot, &mapping) == -EBUSY) {
		spell->loss = PROFILE_LOSS_BUSY;
	} else if (mapping.flags & VM_SHARED) {
		lock->region = file_id(&mapping);
		if (!lock->region)
			spell->loss = PROFILE_LOSS_SITES;
	} else {
		lock->pid = spell->pid;
		lock->started = BPF_CORE_READ(process, start_time);
		lock->execs = bpf_get_current_task_btf()->self_exec_id;
	}

	__builtin_memset(spell->site.command, 0, sizeof(spell->site.command));
	BPF_CORE_READ_STR_INTO(&spell->site.command, process, comm);
}

static void add_loss(__u64 loss, __s64 count)
{
	barrier_var(loss);
	if (loss < PROFILE_LOSSES)
		__sync_fetch_and_add(&losses[loss], count);
}

/* Put a spell in the totals. If that fails it is a loss, until a later try succeeds. */
static void count_spell(void *ctx, const struct sleep *sleep, struct spell *spell)
{
	struct profile_total *total;

	if (spell->loss)
		add_loss(spell->loss, -1);
	spell->loss = PROFILE_LOSS_NONE;
	find_lock(sleep, spell);
	find_stack(ctx, spell);
	if (spell->loss)
		goto lost;

	total = bpf_map_lookup_elem(&totals, &spell->site);
	if (!total) {
		bpf_map_update_elem(&totals, &spell->site, &no_total, BPF_NOEXIST);
		total = bpf_map_lookup_elem(&totals, &spell->site);
	}
	if (!total) {
		spell->loss = PROFILE_LOSS_SITES;
		goto lost;
	}

	if (sleep->name && !total->name[0])
		bpf_probe_read_user_str(total->name, sizeof(total->name), (void *)sleep->name);
	if (sleep->class_name && !total->class_name[0])
		bpf_probe_read_user_str(total->class_name, sizeof(total->class_name),
					(void *)sleep->class_name);
	__sync_fetch_and_add(&total->time.count, 1);
	spell->counted = true;
	return;
lost:
	add_loss(spell->loss, 1);
}

static void charge(struct spell *spell, __u64 now, bool unfinished)
{
	struct profile_total *total = bpf_map_lookup_elem(&totals, &spell->site);

	if (!spell->counted || !total)
		return;
	if (unfinished)
		__sync_fetch_and_add(&total->time.unfinished, 1);
	/* An event can read the clock after stop() has, and yet not see its result. */
	if (now <= spell->charged)
		return;

	__sync_fetch_and_add(&total->time.total_ns, now - spell->charged);
	spell->charged = now;
	for (__u32 i = 0; i < MAX_RETRIES; i++) {
		__u64 max = *(volatile __u64 *)&total->time.max_ns;

		if (now - spell->began <= max)
			break;
		__sync_val_compare_and_swap(&total->time.max_ns, max, now - spell->began);
	}
}

/* @spell is the thread's last, or NULL. Returns NULL if the thread is not followed. */
static struct spell *begin_spell(struct spell *spell, const struct sleep *sleep, __u64 began)
{
	__u64 task = bpf_get_current_task();

	if (!spell) {
		__u32 pid = traced_pid();

		if (!pid)
			return NULL;
		bpf_map_update_elem(&spells, &task, &no_spell, BPF_NOEXIST);
		spell = bpf_map_lookup_elem(&spells, &task);
		if (!spell) {
			add_loss(PROFILE_LOSS_THREADS, 1);
			return NULL;
		}
		spell->pid = pid;
	}

	spell->slot = sleep->slot;
	spell->ticket = sleep->ticket;
	spell->site.waiting = sleep->waiting;
	spell->began = spell->charged = began;
	spell->loss = PROFILE_LOSS_NONE;
	spell->counted = false;
	return spell;
}

static int on_sleep(void *ctx, const struct sleep *sleep, bool asleep)
{
	__u64 task = bpf_get_current_task();
	struct spell *spell = bpf_map_lookup_elem(&spells, &task);
	bool goes_on = spell && spell->slot == sleep->slot && spell->ticket == sleep->ticket &&
		       spell->site.waiting == sleep->waiting;
	__u64 now = bpf_ktime_get_ns();

	if (!started_ns)
		return 0;
	/* The end may have come between two sleeps of a spell. */
	if (stopped_ns) {
		if (goes_on)
			spell->asleep = true;
		return 0;
	}

	/* An unpark with no park ends a sleep from before the start, unless the park was lost. */
	if (!goes_on && !asleep && losses[PROFILE_LOSS_THREADS])
		return 0;
	if (!goes_on)
		spell = begin_spell(spell, sleep, asleep ? now : started_ns);
	if (!spell)
		return 0;

	if (!spell->counted)
		count_spell(ctx, sleep, spell);
	if (!asleep)
		charge(spell, now, false);
	spell->asleep = asleep;
	return 0;
}

/* The arguments of both tracepoints begin with the request, the offset and the slot. */
static int on_tracepoint(struct bpf_raw_tracepoint_args *ctx, bool asleep)
{
	struct marklock_park args;
	struct sleep sleep;

	bpf_probe_read_kernel(&args, sizeof(args), (void *)ctx->args[0]);
	sleep = (struct sleep){
		.slot = ctx->args[2],
		.ticket = args.ticket,
		.offset = ctx->args[1],
		.name = args.name,
		.class_name = args.class_name,
		.waiting = args.flags & MARKLOCK_PARK_WAIT,
	};
	return on_sleep(ctx, &sleep, asleep);
}

/* A raw tracepoint needs neither the module's BTF nor tracefs. */
SEC("raw_tp/marklock_park")
int module_park(struct bpf_raw_tracepoint_args *ctx)
{
	return on_tracepoint(ctx, true);
}

SEC("raw_tp/marklock_unpark")
int module_unpark(struct bpf_raw_tracepoint_args *ctx)
{
	return on_tracepoint(ctx, false);
}

static long usdt_arg(struct pt_regs *ctx, __u64 index)
{
	long value = 0;

	bpf_usdt_arg(ctx, index, &value);
	return value;
}

/* It serves both probes: the cookie is 1 for park. */
SEC("usdt")
int library_probe(struct pt_regs *ctx)
{
	const struct sleep sleep = {
		.waiting = usdt_arg(ctx, 1),
		.ticket = usdt_arg(ctx, 2),
		.slot = usdt_arg(ctx, 3),
		.offset = usdt_arg(ctx, 4),
		.name = usdt_arg(ctx, 5),
		.class_name = usdt_arg(ctx, 6),
	};

	return on_sleep(ctx, &sleep, bpf_usdt_cookie(ctx));
}

/* At a thread's exit, and at an exec. One that is killed in its sleep reaches no USDT probe. */
SEC("raw_tp")
int thread_ends(void *ctx)
{
	__u64 task = bpf_get_current_task();
	struct spell *spell = bpf_map_lookup_elem(&spells, &task);

	if (!spell || stopped_ns)
		return 0;
	if (spell->asleep)
		charge(spell, bpf_ktime_get_ns(), false);
	bpf_map_delete_elem(&spells, &task);
	return 0;
}

/* The command runs the rest itself. Its own clock may be that of another time namespace. */

SEC("raw_tp")
int start(void *ctx)
{
	started_ns = bpf_ktime_get_ns();
	return 0;
}

SEC("raw_tp")
int stop(void *ctx)
{
	stopped_ns = bpf_ktime_get_ns();
	return 0;
}

static long flush_spell(void *map, __u64 *task, struct spell *spell, void *context)
{
	if (spell->asleep)
		charge(spell, stopped_ns, true);
	return 0;
}

SEC("raw_tp")
int flush(void *ctx)
{
	bpf_for_each_map_elem(&spells, flush_spell, NULL, 0);
	return 0;
}

/* The helpers that read memory are for programs whose licence the GPL admits. */
char licence[] SEC("license") = "Dual MIT/GPL";
