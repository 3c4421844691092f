package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"hash"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Journal holds one round of a standby, until that is applied. Each step states a result, so a replay can be repeated.
//
//	the steps, as they came ─ the Round, as a gob ─ the footer
type Journal struct {
	Target

	Path string
	// ID is the standby's.
	ID string
}

// footer ends a journal that is whole.
type footer struct {
	Magic              [8]byte
	StepsLength        int64
	StepsSum, RoundSum uint32
}

// The last byte is the journal's format.
var journalMagic = [8]byte{'l', 'p', 'r', 'o', 'u', 'n', 'd', '1'}

// journalWriter appends to a new journal.
type journalWriter struct {
	file   *os.File
	conn   conn
	sum    hash.Hash32
	length int64
}

func (j Journal) create() (*journalWriter, error) {
	file, err := os.OpenFile(j.Path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	w := &journalWriter{file: file, sum: crc32.NewIEEE()}
	w.conn = newConn(nil, w)
	return w, err
}

func (w *journalWriter) Write(data []byte) (int, error) {
	w.sum.Write(data)
	w.length += int64(len(data))
	return w.file.Write(data)
}

// seal makes the journal whole and durable.
func (w *journalWriter) seal(round Round) error {
	if err := w.conn.out.Flush(); err != nil {
		return err
	}
	var tail bytes.Buffer
	if err := gob.NewEncoder(&tail).Encode(round); err != nil {
		return err
	}
	end := footer{Magic: journalMagic, StepsLength: w.length, StepsSum: w.sum.Sum32(), RoundSum: crc32.ChecksumIEEE(tail.Bytes())}
	if err := binary.Write(&tail, binary.LittleEndian, end); err != nil {
		return err
	}

	if _, err := tail.WriteTo(w.file); err != nil {
		return err
	}
	return errors.Join(w.file.Sync(), durable.SyncDir(filepath.Dir(w.file.Name())))
}

// ErrUnsealed is a journal whose round has not arrived whole.
var ErrUnsealed = errors.New("the journal has no end")

// Round returns the round that is prepared. The error is fs.ErrNotExist if there is no journal.
func (j Journal) Round() (Round, error) {
	file, err := os.Open(j.Path)
	if err != nil {
		return Round{}, err
	}
	defer file.Close()
	round, _, err := readTail(file)
	return round, err
}

func readTail(file *os.File) (round Round, end footer, err error) {
	const longestRound = 16 << 20
	info, err := file.Stat()
	if err != nil {
		return round, end, err
	}
	footerAt := info.Size() - int64(binary.Size(end))
	if footerAt < 0 {
		return round, end, ErrUnsealed
	}
	if err := binary.Read(io.NewSectionReader(file, footerAt, info.Size()), binary.LittleEndian, &end); err != nil {
		return round, end, err
	}
	length := footerAt - end.StepsLength
	if end.Magic != journalMagic || end.StepsLength < 0 || length <= 0 || length > longestRound {
		return round, end, ErrUnsealed
	}

	encoded := make([]byte, length)
	if _, err := file.ReadAt(encoded, end.StepsLength); err != nil {
		return round, end, err
	}
	if crc32.ChecksumIEEE(encoded) != end.RoundSum {
		return round, end, ErrUnsealed
	}
	return round, end, gob.NewDecoder(bytes.NewReader(encoded)).Decode(&round)
}

// Apply carries out a round that is committed, makes that durable, and removes the journal.
func (j Journal) Apply() error {
	file, err := os.Open(j.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	round, end, err := readTail(file)
	if err != nil {
		return err
	}

	sum := crc32.NewIEEE()
	if _, err := io.Copy(sum, io.NewSectionReader(file, 0, end.StepsLength)); err != nil {
		return err
	}
	if sum.Sum32() != end.StepsSum {
		return volume.Errorf(volume.ErrDamaged, "%s does not match its checksum", j.Path)
	}

	f, err := j.replay(io.NewSectionReader(file, 0, end.StepsLength))
	if err != nil {
		return err
	}
	defer f.close()
	if err := f.local.Rest(round.Top); err != nil {
		return err
	}
	return j.Remove()
}

// replay returns a filling that stands where the steps end.
func (j Journal) replay(steps io.Reader) (*filling, error) {
	local, err := mirror.OpenLasting(j.Dir, j.ID)
	if err != nil {
		return nil, err
	}
	f := newFilling(j.Target, newConn(steps, io.Discard), local)
	for {
		if _, err := f.conn.in.Peek(1); errors.Is(err, io.EOF) {
			return f, nil
		}
		next, err := hear[step](f.conn)
		if err == nil {
			err = f.take(next)
		}
		if err != nil {
			f.close()
			return nil, err
		}
	}
}

// Remove syncs nothing. A journal that a crash brings back is replayed again, or is not of the instant that the standby shows.
func (j Journal) Remove() error {
	if err := os.Remove(j.Path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
