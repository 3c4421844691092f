package tree

import (
	"cmp"
	"errors"

	"golang.org/x/sys/unix"
)

// BlockSize is the unit of st_blocks.
const BlockSize = 512

// Measure adds up a tree. A file with several links counts once.
func Measure(path string, pace Pace) (Usage, error) {
	top, err := OpenDir(path)
	if err != nil {
		return Usage{}, err
	}
	defer top.Close()
	m := measurer{pace: pace, linked: map[uint64]bool{}}
	err = m.addDir(top)
	return m.total, err
}

type measurer struct {
	pace   Pace
	total  Usage
	linked map[uint64]bool
}

func (m *measurer) add(stat *unix.Stat_t) {
	m.total.Bytes += stat.Blocks * BlockSize
	m.total.Inodes++
}

func (m *measurer) addDir(d *Dir) error {
	m.add(&d.stat)
	return d.Each(func(name string) error {
		if err := m.pace(); err != nil {
			return err
		}
		if err := m.addEntry(d, name); !Vanished(err) && !errors.Is(err, ErrMountPoint) {
			return err
		}
		return nil
	})
}

func (m *measurer) addEntry(d *Dir, name string) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(d.FD(), name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		return d.Within(name, m.addDir)
	}
	if stat.Nlink > 1 {
		if m.linked[stat.Ino] {
			return nil
		}
		m.linked[stat.Ino] = true
	}
	m.add(&stat)
	return nil
}

// CountFiles counts the names of a tree's regular files, and adds up their lengths. The tree must not be changing.
func CountFiles(path string, pace Pace) (files, length int64, err error) {
	var count func(d *Dir) error
	count = func(d *Dir) error {
		return d.Each(func(name string) error {
			var stat unix.Stat_t
			if err := cmp.Or(pace(), unix.Fstatat(d.FD(), name, &stat, unix.AT_SYMLINK_NOFOLLOW)); err != nil {
				return err
			}
			switch stat.Mode & unix.S_IFMT {
			case unix.S_IFDIR:
				return d.Within(name, count)
			case unix.S_IFREG:
				files++
				length += stat.Size
			}
			return nil
		})
	}

	top, err := OpenDir(path)
	if err != nil {
		return 0, 0, err
	}
	defer top.Close()
	err = count(top)
	return files, length, err
}
