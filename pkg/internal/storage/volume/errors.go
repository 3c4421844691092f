// Package volume holds the words that every layer shares: ids, specs, parameters and kinds of error.
package volume

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Kinds of failure. The edges map them to gRPC codes and object statuses with errors.Is.
var (
	ErrInvalid    = errors.New("invalid request")
	ErrNotFound   = errors.New("not found")
	ErrExists     = errors.New("exists with other settings")
	ErrNoRoom     = errors.New("no room")
	ErrOutOfRange = errors.New("size out of range")
	ErrOffline    = errors.New("offline")
	ErrInUse      = errors.New("in use")
	ErrDataLost   = errors.New("data missing")
	ErrDamaged    = errors.New("record unreadable")
	// ErrUnsupported is a valid request that this node or pool cannot serve.
	ErrUnsupported = errors.New("not supported here")
	// ErrDeferred is a growth that has its room and ends at the next mount.
	ErrDeferred = errors.New("deferred")
	// ErrBusy is work that goes on in the background; ask again later.
	ErrBusy = errors.New("in progress")
	// ErrStore is a backup store that cannot be reached, opened or written.
	ErrStore = errors.New("store unusable")
	// ErrBadBackup is a backup that is missing from its store, or cannot be read whole.
	ErrBadBackup = errors.New("backup damaged")
)

// Narrower kinds, each of which is also one of those above.
var (
	// ErrTooSmall is a copy whose source holds more than its target can take.
	ErrTooSmall = fmt.Errorf("%w: smaller than its source", ErrOutOfRange)
	// ErrNotAtomic is a copy that cannot show its source at one instant.
	ErrNotAtomic = fmt.Errorf("%w: not atomic", ErrUnsupported)
	// ErrMoved is data that has left this node, and of which only a fenced copy is here.
	ErrMoved = fmt.Errorf("%w: moved", ErrNotFound)
	// ErrBroken is a connection between two nodes that could not be made, or has ended too soon.
	ErrBroken = fmt.Errorf("%w: connection broken", ErrOffline)
	// ErrStoreNew is a store that answers, and has no catalogue.
	ErrStoreNew = fmt.Errorf("%w: new", ErrStore)
	// ErrStalled is a pool whose filesystem is frozen or does not answer.
	ErrStalled = fmt.Errorf("%w: stalled", ErrOffline)
	// ErrFilesystemChanged is a pool that is found on another filesystem, and so may be a partial copy.
	ErrFilesystemChanged = fmt.Errorf("%w: on another filesystem", ErrOffline)
)

type kindError struct{ kind, cause error }

func (e kindError) Error() string   { return e.cause.Error() }
func (e kindError) Unwrap() []error { return []error{e.kind, e.cause} }

// Errorf makes an error of the given kind whose text is only the message, since users read it in Events.
func Errorf(kind error, format string, args ...any) error {
	return kindError{kind: kind, cause: fmt.Errorf(format, args...)}
}

// Outlook sorts every error in one of three ways. All that retries work, or speaks of damage, goes by it.
type Outlook int

const (
	// Final errors would come again, so the work is refused.
	Final Outlook = iota
	// MayPass errors end by themselves, or once a disk, node or store is back. Only they are retried.
	MayPass
	// Damage is stored data that is missing or unreadable.
	Damage
)

// OutlookOf sorts an error that is not nil.
func OutlookOf(err error) Outlook {
	is := func(kinds ...error) bool {
		return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
	}
	switch {
	case is(ErrBusy, ErrOffline, ErrStore, context.Canceled, context.DeadlineExceeded):
		return MayPass
	case is(ErrBadBackup, ErrDamaged, ErrDataLost):
		return Damage
	}
	return Final
}

// Shorten cuts the middle out of a text that is longer than limit. An error's cause stands at its end.
func Shorten(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit/2] + "..." + text[len(text)-limit/2:]
	}
	return strings.ToValidUTF8(text, "?")
}
