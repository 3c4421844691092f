package volume

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryErrorIsSortedOnce(t *testing.T) {
	for outlook, kinds := range map[Outlook][]error{
		MayPass: {ErrBusy, ErrOffline, ErrStalled, ErrBroken, ErrStore, ErrStoreNew, context.Canceled},
		Damage:  {ErrBadBackup, ErrDamaged, ErrDataLost},
		Final:   {ErrInvalid, ErrUnsupported, ErrNotAtomic, ErrTooSmall, ErrExists, syscall.ENAMETOOLONG},
	} {
		for _, kind := range kinds {
			require.Equal(t, outlook, OutlookOf(fmt.Errorf("store s: %w", Errorf(kind, "text"))), kind)
		}
	}
}

func TestAShortenedMessageKeepsItsCause(t *testing.T) {
	short := Shorten("open "+strings.Repeat("é", 4000)+": file name too long", 100)
	require.Regexp(t, `^open é+\??\.\.\.\??é+: file name too long$`, short)
	require.Less(t, len(short), 110)
}
