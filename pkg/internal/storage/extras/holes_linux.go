package extras

import (
	"bytes"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const blockSize = 4096

var zeroBlock [blockSize]byte

// eachRun splits a part of a file, at the borders of its blocks, into runs that are all zeros and runs that are not.
func eachRun(data []byte, offset int64, visit func(run []byte, offset int64, isZero bool) error) error {
	for len(data) > 0 {
		length := min(blockSize-int(offset%blockSize), len(data))
		isZero := isAllZero(data[:length])
		for length < len(data) {
			next := min(length+blockSize, len(data))
			if isAllZero(data[length:next]) != isZero {
				break
			}
			length = next
		}
		if err := visit(data[:length], offset, isZero); err != nil {
			return err
		}
		data, offset = data[length:], offset+int64(length)
	}
	return nil
}

func isAllZero(block []byte) bool { return bytes.Equal(block, zeroBlock[:len(block)]) }

// sparseWriter fills a file that is all holes, and leaves the holes where it is given zeros.
type sparseWriter struct {
	file   *os.File
	offset int64
	// err is kept, since the program that was cut off by it reports only a broken pipe.
	err error
}

func (w *sparseWriter) Write(data []byte) (int, error) {
	w.err = eachRun(data, w.offset, func(run []byte, offset int64, isZero bool) (err error) {
		if !isZero {
			_, err = w.file.WriteAt(run, offset)
		}
		return err
	})
	if w.err != nil {
		return 0, w.err
	}
	w.offset += int64(len(data))
	return len(data), nil
}

// punchZeros turns a file's blocks of zeros into holes.
func punchZeros(file *os.File) error {
	punch := func(run []byte, offset int64, isZero bool) error {
		if !isZero {
			return nil
		}
		// The last block is freed only by a range that reaches its end.
		length := volume.RoundUp(int64(len(run)), blockSize)
		return os.NewSyscallError("punch a hole", unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length))
	}

	buffer := make([]byte, 64*blockSize)
	for offset := int64(0); ; offset += int64(len(buffer)) {
		length, err := file.ReadAt(buffer, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if err := eachRun(buffer[:length], offset, punch); err != nil || length < len(buffer) {
			return err
		}
	}
}
