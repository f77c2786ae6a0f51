/* SPDX-License-Identifier: MIT */
/*
 * From an address to the file that is mapped there. This is done while the thread is at hand, as
 * its process may be gone by the time that the command could read its maps.
 */
#ifndef FILES_BPF_H
#define FILES_BPF_H

#include "process.bpf.h"
#include "profile.h"

#define PATH_STEPS 48

struct mapping {
	__u64 start;
	__u64 end;
	__u64 flags;
	__u64 page; /* of the file, at @start */
	__u64 file; /* a struct file, or 0 */
};

struct file_key {
	__u64 inode;
	__u32 device;
	__u32 generation;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 16);
	__type(key, struct file_key);
	__type(value, __u32);
} file_ids SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
} new_files SEC(".maps");

__u32 last_file_id;

static long copy_mapping(struct task_struct *task, struct vm_area_struct *vma, struct mapping *to)
{
	to->start = vma->vm_start;
	to->end = vma->vm_end;
	to->flags = vma->vm_flags;
	to->page = vma->vm_pgoff;
	to->file = (__u64)BPF_CORE_READ(vma, vm_file);
	return 0;
}

/* Returns -ENOENT, or -EBUSY while another thread changes the mappings. */
static long find_mapping(__u64 address, struct mapping *mapping)
{
	return bpf_find_vma(bpf_get_current_task_btf(), address, copy_mapping, mapping, 0);
}

static struct mount *mount_of(struct vfsmount *vfsmount)
{
	return (void *)vfsmount - bpf_core_field_offset(struct mount, mnt);
}

/* bpf_d_path() is not for tracepoints. */
static void describe_path(struct file *file, struct profile_file *to)
{
	struct mount *mount = mount_of(BPF_CORE_READ(file, f_path.mnt));
	struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);

	to->length = 0;
	to->whole = false;
	for (__u32 step = 0; step < PATH_STEPS; step++) {
		/* Kept in memory, so that the verifier need not follow each sum. */
		__u64 length = *(volatile __u32 *)&to->length;
		struct dentry *parent = BPF_CORE_READ(dentry, d_parent);
		long size;

		if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
			struct mount *below = BPF_CORE_READ(mount, mnt_parent);

			if (below == mount)
				goto whole;
			dentry = BPF_CORE_READ(mount, mnt_mountpoint);
			mount = below;
			continue;
		}

		if (length >= PROFILE_PATH_MAX)
			return;
		size = bpf_probe_read_kernel_str(&to->names[length], PROFILE_NAME_SIZE,
						 BPF_CORE_READ(dentry, d_name.name));
		if (size < 0)
			return;
		to->length += size;
		if (parent == dentry)
			goto whole;
		dentry = parent;
	}
	return;
whole:
	to->whole = true;
}

/* The number of the file of @mapping, or 0 if there is no room for it. */
__noinline __u32 file_id(const struct mapping *mapping)
{
	struct file_key key;
	struct profile_file *news;
	struct inode *inode;
	struct file *file;
	__u32 *known, id;

	if (!mapping)
		return 0;
	file = (void *)mapping->file;
	inode = BPF_CORE_READ(file, f_inode);
	key.inode = BPF_CORE_READ(inode, i_ino);
	key.device = BPF_CORE_READ(inode, i_sb, s_dev);
	key.generation = BPF_CORE_READ(inode, i_generation);
	known = bpf_map_lookup_elem(&file_ids, &key);
	if (known)
		return *known;

	news = bpf_ringbuf_reserve(&new_files, sizeof(*news), 0);
	if (!news)
		return 0;
	id = __sync_fetch_and_add(&last_file_id, 1) + 1;
	if (bpf_map_update_elem(&file_ids, &key, &id, BPF_NOEXIST)) {
		bpf_ringbuf_discard(news, 0);
		known = bpf_map_lookup_elem(&file_ids, &key);
		return known ? *known : 0;
	}

	news->inode = key.inode;
	news->size = BPF_CORE_READ(inode, i_size);
	news->start = mapping->start;
	news->end = mapping->end;
	news->pid = traced_pid();
	news->id = id;
	news->executable = mapping->flags & VM_EXEC;
	describe_path(file, news);
	bpf_ringbuf_submit(news, 0);
	return id;
}

#endif /* FILES_BPF_H */
