package volume

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// SizeLimit says how a volume is held to its size.
type SizeLimit string

// The values of the sizeLimit parameter.
const (
	LimitPreferred SizeLimit = "preferred"
	LimitRequired  SizeLimit = "required"
	LimitNone      SizeLimit = "none"
)

// Kind is the form that a volume takes in its pool.
type Kind string

// The kinds of volume.
const (
	Directory Kind = "directory"
	Image     Kind = "image"
	Block     Kind = "block"
)

// FSType is the filesystem inside an image volume.
type FSType string

// The filesystems that an image can hold.
const (
	Ext4 FSType = "ext4"
	XFS  FSType = "xfs"
)

// Sizes in bytes.
const (
	KiB int64 = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
	PiB

	// MaxSize keeps sums of sizes far from overflow.
	MaxSize = 64 * PiB
	// minXFSSize, with its overhead, is the smallest filesystem that mkfs.xfs makes.
	minXFSSize = 256 * MiB
	sector     = 4 * KiB
)

// Owner is the ownership and the Unix mode bits of a volume's root.
type Owner struct {
	UID, GID uint32
	Mode     uint32
}

// Claim names the claim that a volume was made for.
type Claim struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
}

// Source is what a volume is filled from. At most one field is set.
type Source struct {
	Volume   ID `json:"volume,omitempty"`
	Snapshot ID `json:"snapshot,omitempty"`
}

// Layout is the part of a class that decides where and how a volume is stored.
type Layout struct {
	Pools     []string
	SizeLimit SizeLimit
	FSType    FSType
	Owner     Owner
}

// Spec is a request for a volume.
type Spec struct {
	Layout

	Name  string
	Block bool
	Size  int64
	// MaxSize is the most that the caller accepts, or 0 for any size.
	MaxSize int64
	Claim   Claim
	Source  Source
	// SourceAfar means that another node has the source, and sends it.
	SourceAfar bool
	// Inline marks a volume that lives and dies with one pod.
	Inline bool
	// Path leads from the pool to the volume's directory. Empty means the default name.
	Path string
	// Reuse takes a directory that is there already as it is, unless ReuseBarred. MustExist makes no new one.
	Reuse, ReuseBarred, MustExist bool
	// Undelete is the incarnation of deleted data to bring back, in place of making any.
	Undelete string
	// Recipe is kept with the data.
	Recipe Recipe
}

// Recipe is what a PV needs besides the data, so that one can be written for a cluster that has forgotten the volume.
type Recipe struct {
	Class   string  `json:"class,omitempty"`
	SubPath SubPath `json:"subPath,omitzero"`
	// KeepDeleted applies to CSI's DeleteVolume, which carries no parameters.
	KeepDeleted time.Duration `json:"keepDeleted,omitempty"`
	// KeepOwnership means that the PV has HostPathDriverName.
	KeepOwnership bool `json:"keepOwnership,omitempty"`
	// ClaimManifest is set on deleted data. It is the cluster's own text, which the store only keeps.
	ClaimManifest string `json:"claimManifest,omitempty"`
}

// ID returns the handle that the volume will have.
func (s Spec) ID() ID { return IDFor(s.Name) }

// Kind returns the form that the volume will take.
func (s Spec) Kind() Kind {
	switch {
	case s.Block:
		return Block
	case s.SizeLimit == LimitRequired:
		return Image
	default:
		return Directory
	}
}

// Reserved reports whether the volume's size is set aside in its pool.
func (s Spec) Reserved() bool { return s.Block || s.SizeLimit != LimitNone }

// FitsWindows reports whether a Windows node can make the volume.
func (s Spec) FitsWindows() bool { return s.Kind() == Directory && s.Owner == DefaultLayout().Owner }

// RoundedSize returns the size that the volume will have.
func (s Spec) RoundedSize() (int64, error) {
	if s.Size <= 0 || s.Size > MaxSize {
		return 0, Errorf(ErrOutOfRange, "size %d is out of range: ask for 1 byte to %s", s.Size, FormatSize(MaxSize))
	}
	size, why := s.Size, "is the size asked"
	switch {
	case s.Block:
		size, why = RoundUp(size, sector), "is the next whole 4Ki block"
	case s.Kind() == Image && s.FSType == XFS && size < minXFSSize:
		size, why = minXFSSize, "is the smallest XFS volume (fsType: ext4 has no minimum)"
	}
	if s.MaxSize > 0 && size > s.MaxSize {
		return 0, Errorf(ErrOutOfRange, "%s %s, but the limit is %s: raise the limit", FormatSize(size), why, FormatSize(s.MaxSize))
	}
	return size, nil
}

// Holds reports whether the volume, once rounded as its source was, is as large as that source.
func (s Spec) Holds(sourceSize int64) bool {
	size, _ := s.RoundedSize()
	return max(size, s.Size) >= sourceSize
}

// RoundUp returns the least multiple of unit that is at least size.
func RoundUp(size, unit int64) int64 { return (size + unit - 1) / unit * unit }

// FormatSize writes a size as claims do, to at most two decimals.
func FormatSize(size int64) string {
	for power, unit := range []string{"Pi", "Ti", "Gi", "Mi", "Ki"} {
		if scale := PiB >> (10 * power); size >= scale {
			digits := fmt.Sprintf("%.2f", float64(size)/float64(scale))
			return strings.TrimSuffix(strings.TrimRight(digits, "0"), ".") + unit
		}
	}
	return strconv.FormatInt(size, 10)
}

// ModeName returns Kubernetes' name for a volume mode.
func ModeName(block bool) string {
	if block {
		return "Block"
	}
	return "Filesystem"
}
