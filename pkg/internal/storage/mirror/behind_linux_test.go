package mirror

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestManySmallFilesKeepTheirOwnContentsAndAttributes(t *testing.T) {
	p, random := newPair(t, false), rand.New(rand.NewPCG(1, 0))
	// Where blocks can be shared, no file would be left behind.
	p.noReflinks = true
	for n := range 30 * batchSize {
		path := filepath.Join(p.from, fmt.Sprint(random.IntN(5)), fmt.Sprint(n))
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		contents := make([]byte, random.IntN(smallFile+smallFile/10))
		_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 8)}).Read(contents)
		require.NoError(t, os.WriteFile(path, contents, 0o600))
		require.NoError(t, unix.Chmod(path, random.Uint32N(0o10000)|0o400))
	}

	p.pass(None)
	p.requireEqual()
}

// full is a destination that has no room for one file.
type full struct {
	Destination

	name string
}

func (f full) Open(entry Entry) (File, error) {
	if entry.Name == f.name {
		return nil, unix.ENOSPC
	}
	return f.Destination.Open(entry)
}

func TestNoFailureOfAFileThatWasLeftBehindIsLost(t *testing.T) {
	const count = 2*batchSize + 2
	for failing := range count {
		b := newBehind(full{Destination: newPair(t, false).Mirror.to, name: fmt.Sprint(failing)})
		var err error
		for n := 0; n < count && err == nil; n++ {
			own := Attributes{Mode: unix.S_IFREG | 0o600, UID: uint32(os.Getuid()), GID: uint32(os.Getgid())}
			err = b.add(wholeFile{Entry: Entry{Name: fmt.Sprint(n), Attributes: own}})
		}
		if err == nil {
			err = b.Enter("next")
		}
		require.ErrorIs(t, err, unix.ENOSPC, failing)
	}
}
