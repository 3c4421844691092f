package track

import (
	"bytes"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/changes"
	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
)

//go:embed bpf/writes.o
var object []byte

// hook is the name of a program in bpf/writes.c.
type hook string

const (
	hookDirtyFolio  hook = "dirty_folio"
	hookDirectBegin hook = "direct_begin"
	hookDirectEnd   hook = "direct_end"
	hookSetattr     hook = "setattr"
	hookFallocate   hook = "fallocate"
	hookRemap       hook = "remap"
	hookLink        hook = "link"
	hookChattr      hook = "chattr"
)

// functionsOf returns where the hooks for a kind of filesystem go, or nil. A hook that it has no need of has "".
func functionsOf(kind disk.Type) map[hook]string {
	switch kind {
	case unix.EXT4_SUPER_MAGIC:
		return map[hook]string{hookSetattr: "ext4_setattr", hookFallocate: "ext4_fallocate", hookRemap: ""}
	case unix.XFS_SUPER_MAGIC:
		return map[hook]string{hookSetattr: "xfs_vn_setattr", hookFallocate: "xfs_file_fallocate", hookRemap: "xfs_file_remap_range"}
	case unix.BTRFS_SUPER_MAGIC:
		return map[hook]string{hookSetattr: "btrfs_setattr", hookFallocate: "btrfs_fallocate", hookRemap: "btrfs_remap_file_range"}
	}
	return nil
}

var errRefused = errors.New("the kernel does not permit BPF tracing (lift its lockdown or policy, and restart the driver)")

// programs are the hooks on one filesystem, with their maps.
type programs struct {
	*ebpf.Collection

	links  []link.Link
	events *ringbuf.Reader
	record ringbuf.Record
}

// load attaches the hooks for a filesystem.
func load(kind disk.Type, number device, without hook) (*programs, error) {
	spec, err := specFor(kind, number)
	if err != nil {
		return nil, err
	}
	delete(spec.Programs, string(without))

	p := &programs{}
	p.Collection, err = ebpf.NewCollection(spec)
	if errors.Is(err, unix.EPERM) {
		return nil, errRefused
	}
	if err != nil {
		return nil, fmt.Errorf("the tracker does not fit this kernel: %w", err)
	}

	if err := p.attach(); err != nil {
		p.close()
		return nil, fmt.Errorf("the tracker cannot be attached: %w", err)
	}
	return p, nil
}

func specFor(kind disk.Type, number device) (*ebpf.CollectionSpec, error) {
	functions := functionsOf(kind)
	if functions == nil {
		return nil, errors.New("the tracker knows only ext4, XFS and btrfs")
	}
	var major, minor uint32
	if _, err := fmt.Sscanf(string(number), "%d:%d", &major, &minor); err != nil {
		return nil, fmt.Errorf("read the number of %s: %w", number, err)
	}

	spec, err := ebpf.LoadCollectionSpecFromReader(bytes.NewReader(object))
	if err != nil {
		return nil, err
	}
	for name, function := range functions {
		spec.Programs[string(name)].AttachTo = function
		if function == "" {
			delete(spec.Programs, string(name))
		}
	}

	const minorBits = 20
	pageShift := uint32(bits.TrailingZeros(uint(os.Getpagesize())))
	return spec, errors.Join(spec.Variables["device"].Set(major<<minorBits|minor), spec.Variables["page_shift"].Set(pageShift))
}

func (p *programs) attach() (err error) {
	p.events, err = ringbuf.NewReader(p.Maps["events"])
	if err != nil {
		return err
	}
	// The programs seldom wake anybody, so a read must never wait.
	p.events.SetDeadline(time.Now())

	for name, program := range p.Programs {
		attached, err := link.AttachTracing(link.TracingOptions{Program: program})
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		p.links = append(p.links, attached)
	}
	return nil
}

func (p *programs) close() {
	for _, attached := range p.links {
		_ = attached.Close()
	}
	if p.events != nil {
		_ = p.events.Close()
	}
	p.Close()
}

// setTops has the programs report the writes below these directories.
func (p *programs) setTops(tops []changes.Inode) error {
	flags := make([]byte, p.Variables["tops"].Size())
	for _, top := range tops {
		flags[top%changes.Inode(len(flags))] = 1
	}
	return p.Variables["tops"].Set(flags)
}

// doubtDirectWrites has each direct transfer that ends within a while reported as a write.
func (p *programs) doubtDirectWrites(while time.Duration) error {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
		return err
	}
	return p.Variables["unsure_until"].Set(uint64(now.Nano() + while.Nanoseconds()))
}

// losses counts what the programs have failed to report since they were loaded.
type losses struct {
	// dropped found no room, and skipped is how often the kernel did not run a program because it was running already.
	dropped, skipped uint64
}

func (p *programs) losses() (l losses, err error) {
	for name, program := range p.Programs {
		if hook(name) == hookDirectEnd {
			continue
		}
		stats, err := program.Stats()
		if err != nil {
			return losses{}, err
		}
		l.skipped += stats.RecursionMisses
	}
	return l, p.Variables["lost"].Get(&l.dropped)
}

// event is struct event of bpf/writes.c. Its name is valid only until the next event is read.
type event struct {
	inode, top, directory changes.Inode
	written               changes.Range
	size                  int64
	isDirect              bool
	name                  []byte
}

// drain shows visit each event that has been sent so far.
func (p *programs) drain(visit func(event)) error {
	const recordHeader, alignment, nameOffset = 8, 8, 56
	for left := p.events.AvailableBytes(); left > 0; {
		if err := p.events.ReadInto(&p.record); err != nil {
			return err
		}
		raw := p.record.RawSample
		left -= recordHeader + (len(raw)+alignment-1)/alignment*alignment

		word := func(index int) uint64 { return binary.LittleEndian.Uint64(raw[index*8:]) }
		visit(event{
			inode: changes.Inode(word(0)), top: changes.Inode(word(1)), directory: changes.Inode(word(2)),
			written: changes.Range{From: int64(word(3)), To: int64(word(4))}, size: int64(word(5)), isDirect: word(6) != 0,
			name: bytes.TrimSuffix(raw[nameOffset:], []byte{0}),
		})
	}
	return nil
}

// flight is struct flight of bpf/writes.c.
type flight struct {
	Inode changes.Inode
	changes.Range
}

// flights returns the direct writes that may not have landed yet, and their keys.
func (p *programs) flights() (all []flight, keys []uint64, err error) {
	// Unlike an iteration, a batch misses no entry when another is deleted.
	table := p.Maps["flights"]
	all, keys = make([]flight, table.MaxEntries()), make([]uint64, table.MaxEntries())
	count, err := table.BatchLookup(new(ebpf.MapBatchCursor), keys, all, nil)
	if errors.Is(err, ebpf.ErrKeyNotExist) {
		err = nil
	}
	return all[:count], keys[:count], err
}

// clearCrowdedFlights is for a table that has filled up, as with writes that failed before they could end.
func (p *programs) clearCrowdedFlights() error {
	table := p.Maps["flights"]
	_, keys, err := p.flights()
	if err != nil || len(keys) < int(table.MaxEntries())/2 {
		return err
	}
	for _, key := range keys {
		_ = table.Delete(key) // It may have ended meanwhile.
	}
	return nil
}
