package moves_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// ledger is what is known of one claim.
type ledger struct {
	mu           sync.Mutex
	acknowledged uint64
	// mounts counts, by node, the pods that have it mounted.
	mounts map[string]int
}

// A writer goes round the blocks of one file, and writes its count into each.
const (
	blockSize  = 8 << 10
	blockCount = 384
)

func blocksIn(target string) string {
	if info, err := os.Stat(target); err == nil && !info.IsDir() {
		return target
	}
	return filepath.Join(target, "blocks")
}

func blockFor(count uint64) []byte {
	return bytes.Repeat(binary.LittleEndian.AppendUint64(nil, count), blockSize/8)
}

// append also renames a small file each time, if the volume has files.
func (l *ledger) append(target string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	next := l.acknowledged + 1
	file, err := os.OpenFile(blocksIn(target), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(blockFor(next), int64(next%blockCount*blockSize))
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if blocksIn(target) != target {
		if err := os.WriteFile(markerIn(target, next), nil, 0o600); err != nil {
			return err
		}
		err = os.RemoveAll(markerIn(target, next-1))
	}
	l.acknowledged = next
	return err
}

func markerIn(target string, count uint64) string { return fmt.Sprint(target, "/count-", count) }

func (l *ledger) verify(target string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.acknowledged == 0 {
		return nil
	}
	file, err := os.Open(blocksIn(target))
	if err != nil {
		return err
	}
	defer file.Close()

	block := make([]byte, blockSize)
	for count := l.acknowledged; count > 0 && count+blockCount > l.acknowledged; count-- {
		if _, err := file.ReadAt(block, int64(count%blockCount*blockSize)); err != nil || !bytes.Equal(block, blockFor(count)) {
			return errors.Join(err, fmt.Errorf("write %d of %d is lost", count, l.acknowledged))
		}
	}
	markers, err := filepath.Glob(target + "/count-*")
	if blocksIn(target) != target && !slices.Equal(markers, []string{markerIn(target, l.acknowledged)}) {
		return fmt.Errorf("after %d writes the volume has %v", l.acknowledged, markers)
	}
	return err
}
