// Reports the writes to the watched volumes of one filesystem. It decides nothing: package track reads the events.
// make generate compiles it.
#include <linux/bpf.h>
#include <linux/falloc.h>
#include <linux/fs.h>
#include <linux/types.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

// The kernel lets only a program with a licence that suits the GPL read its structures.
char LICENSE[] SEC("license") = "Dual MIT/GPL";

// Only the fields that are used. Their offsets are filled in for the running kernel.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct hlist_node { struct hlist_node *next; };
struct hlist_head { struct hlist_node *first; };
struct hlist_bl_node { struct hlist_bl_node **pprev; };
struct qstr { const unsigned char *name; };
struct super_block { __u32 s_dev; struct dentry *s_root; };
struct inode {
	unsigned short i_mode;
	unsigned int i_nlink;
	unsigned long i_ino;
	long long i_size;
	struct super_block *i_sb;
	struct hlist_head i_dentry;
};
struct dentry {
	struct hlist_bl_node d_hash;
	struct dentry *d_parent;
	struct qstr d_name;
	struct inode *d_inode;
	union { struct hlist_node d_alias; } d_u;
};
struct dentry___flat { struct hlist_node d_alias; };
struct path { struct dentry *dentry; };
struct file { struct path f_path; struct inode *f_inode; };
struct address_space { struct inode *host; };
struct folio { struct address_space *mapping; unsigned long index, _flags_1; };
struct kiocb { struct file *ki_filp; long long ki_pos; };
struct iov_iter { _Bool data_source; unsigned long count; };
struct iattr { unsigned int ia_valid; long long ia_size; };
#pragma clang attribute pop
enum pageflags { PG_head };

extern void *bpf_rdonly_cast(const void *object, __u32 type) __ksym;

#define END 0x7fffffffffffffffLL
#define ATTR_SIZE 8
#define REMAP_FILE_DEDUP 1
#define FALLOC_FL_WRITE_ZEROES 0x80
#define IS_REGULAR(mode) (((mode) & 0170000) == 0100000)
#define MAX_DEPTH 32
// The reader is woken each time the ring has filled by another step. Several cores may send at once, so a step has some width.
#define WAKE_STEP (256 << 10)
#define WAKE_WIDTH 1024

volatile const __u32 device, page_shift;

// tops[n] is set if a watched directory's inode number ends in n. A false match only costs an event.
__u8 tops[1 << 16];
// Up to this time, a direct write may end that began before its volume was watched.
__u64 unsure_until;
// The number of events that found no room.
__u64 lost;

// The event's name ends the record, and is only as long as it needs to be.
struct event {
	__u64 inode;
	// The watched directory above the file, or 0 if the event may concern any.
	__u64 top;
	// The directory that has the name, or 0 if the file's name is unknown.
	__u64 directory;
	__s64 from, to, size;
	__u64 is_direct;
	char name[256];
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4 << 20);
} events SEC(".maps");

// A direct write that has begun, by the address of its kiocb.
struct flight { __u64 inode; __s64 from, to; };

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 8192);
	__type(key, __u64);
	__type(value, struct flight);
} flights SEC(".maps");

static __always_inline int is_ours(struct inode *inode) { return inode->i_sb->s_dev == device; }

// describe fills in an event but for its name. It returns 0 if no watched volume has the file.
static __always_inline int describe(struct event *event, struct inode *inode, struct dentry *dentry)
{
	if (inode->i_nlink == 0)
		return 0;
	event->inode = inode->i_ino;
	event->size = inode->i_size;
	event->top = event->directory = event->is_direct = 0;
	if (!dentry)
		return 1;
	if (dentry->d_hash.pprev && dentry->d_parent != dentry)
		event->directory = dentry->d_parent->d_inode->i_ino;
	// Any of a file's other names may lie in a volume.
	if (IS_REGULAR(inode->i_mode) && inode->i_nlink > 1)
		return 1;

	__u64 top = 0;
	for (int depth = 0; depth < MAX_DEPTH; depth++) {
		struct dentry *parent = dentry->d_parent;
		if (parent == dentry) {
			event->top = top;
			return top || dentry != inode->i_sb->s_root;
		}
		dentry = parent;
		__u64 number = dentry->d_inode->i_ino;
		if (!tops[number & 0xffff])
			continue;
		if (top)
			return 1;
		top = number;
	}
	return 1;
}

static __always_inline void send(struct event *event, struct dentry *dentry)
{
	long length = 0;
	if (dentry && event->directory)
		length = bpf_probe_read_kernel_str(event->name, sizeof(event->name), dentry->d_name.name);
	if (length <= 0 || length > sizeof(event->name))
		length = event->directory = 0;
	// Waking the reader for each event would cost more than all the rest.
	__u64 waiting = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA);
	__u64 wake = waiting >= WAKE_STEP && waiting % WAKE_STEP < WAKE_WIDTH ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
	if (bpf_ringbuf_output(&events, event, __builtin_offsetof(struct event, name) + length, wake))
		__sync_fetch_and_add(&lost, 1);
}

static __always_inline void report(struct inode *inode, struct dentry *dentry, __s64 from, __s64 to)
{
	struct event event;
	event.from = from;
	event.to = to;
	if (describe(&event, inode, dentry))
		send(&event, dentry);
}

static __always_inline struct dentry *dentry_of(struct inode *inode)
{
	__u64 alias = 0;
	bpf_core_read(&alias, sizeof(alias), &inode->i_dentry.first);
	if (!alias)
		return 0;
	if (bpf_core_field_exists(struct dentry___flat, d_alias))
		alias -= bpf_core_field_offset(struct dentry___flat, d_alias);
	else
		alias -= bpf_core_field_offset(struct dentry, d_u.d_alias);
	return bpf_rdonly_cast((void *)alias, bpf_core_type_id_kernel(struct dentry));
}

// Buffered writes, splices and writes through mmap all make a clean folio dirty.
SEC("tp_btf/writeback_dirty_folio")
int BPF_PROG(dirty_folio, struct folio *folio)
{
	struct address_space *mapping = folio->mapping;
	if (!mapping)
		return 0;
	struct inode *inode = mapping->host;
	if (!is_ours(inode) || !IS_REGULAR(inode->i_mode))
		return 0;

	// The flags come first in every kernel, under several types.
	__u64 flags = 0, order = 0;
	bpf_probe_read_kernel(&flags, sizeof(flags), folio);
	if (flags >> bpf_core_enum_value(enum pageflags, PG_head) & 1)
		order = BPF_CORE_READ(folio, _flags_1) & 0xff;
	__u64 index = BPF_CORE_READ(folio, index);
	report(inode, dentry_of(inode), index << page_shift, (index + (1ULL << order)) << page_shift);
	return 0;
}

// A direct write is reported when it begins, and stays in flights until it has landed.
SEC("tp_btf/iomap_dio_rw_begin")
int BPF_PROG(direct_begin, struct kiocb *kiocb, struct iov_iter *iter)
{
	struct file *file = kiocb->ki_filp;
	struct event event;
	if (!iter->data_source || !is_ours(file->f_inode) || !describe(&event, file->f_inode, file->f_path.dentry))
		return 0;
	event.from = kiocb->ki_pos;
	event.to = event.from + iter->count;
	event.is_direct = 1;

	__u64 key = (__u64)kiocb;
	struct flight flight = {event.inode, event.from, event.to};
	if (bpf_map_update_elem(&flights, &key, &flight, BPF_ANY))
		__sync_fetch_and_add(&lost, 1);
	send(&event, file->f_path.dentry);
	return 0;
}

// An interrupt can make the kernel skip this program. That only leaves a write in flights, whose range is then read again.
SEC("tp_btf/iomap_dio_complete")
int BPF_PROG(direct_end, struct kiocb *kiocb, int error, long length)
{
	struct file *file = kiocb->ki_filp;
	if (!is_ours(file->f_inode))
		return 0;
	// Here a read looks like a write.
	if (length > 0 && unsure_until && bpf_ktime_get_ns() < unsure_until)
		report(file->f_inode, file->f_path.dentry, kiocb->ki_pos - length, kiocb->ki_pos);

	__u64 key = (__u64)kiocb;
	bpf_map_delete_elem(&flights, &key);
	return 0;
}

// The next three are attached to the filesystem's own functions, which a loop device calls directly.
SEC("fexit")
int BPF_PROG(setattr, void *idmap, struct dentry *dentry, struct iattr *attributes)
{
	struct inode *inode = dentry->d_inode;
	if (!is_ours(inode))
		return 0;
	int is_truncation = attributes->ia_valid & ATTR_SIZE;
	report(inode, dentry, is_truncation ? attributes->ia_size : 0, is_truncation ? END : 0);
	return 0;
}

SEC("fexit")
int BPF_PROG(fallocate, struct file *file, int mode, long long offset, long long length)
{
	if (!is_ours(file->f_inode))
		return 0;
	const int harmless = FALLOC_FL_KEEP_SIZE | FALLOC_FL_UNSHARE_RANGE;
	const int zeroing = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE | FALLOC_FL_WRITE_ZEROES;
	__s64 from = 0, to = 0;
	if (mode & ~(harmless | zeroing)) {
		to = END;
	} else if (mode & zeroing) {
		from = offset;
		to = offset + length;
	}
	report(file->f_inode, file->f_path.dentry, from, to);
	return 0;
}

SEC("fexit")
int BPF_PROG(remap, struct file *source, long long source_offset, struct file *file, long long offset, long long length, unsigned int flags)
{
	if (is_ours(file->f_inode) && !(flags & REMAP_FILE_DEDUP))
		report(file->f_inode, file->f_path.dentry, offset, length ? offset + length : END);
	return 0;
}

// fanotify tells of a new name, but not of the old one, whose file now has two.
SEC("fexit/vfs_link")
int BPF_PROG(link, struct dentry *old)
{
	struct inode *inode = old->d_inode;
	if (is_ours(inode) && inode->i_nlink > 1)
		report(inode, old, 0, 0);
	return 0;
}

// Nor does it tell of chattr.
SEC("fexit/vfs_fileattr_set")
int BPF_PROG(chattr, void *idmap, struct dentry *dentry)
{
	struct inode *inode = dentry->d_inode;
	if (is_ours(inode))
		report(inode, dentry, 0, 0);
	return 0;
}
