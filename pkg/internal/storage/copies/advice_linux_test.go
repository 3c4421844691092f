package copies

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
)

func TestARefusalForALongPauseNamesTheSourceOfChangesAndACureThatFits(t *testing.T) {
	scanned := mirror.Result{Scanned: "the kernel is old"}
	for want, m := range map[string]*member{
		"the tracker is in use": {hold: unheld},
		"^use a pool with reflinks.* the scan .* since the kernel is old": {hold: unheld, last: scanned},
		"^or mend .* the scan .* since the kernel is old":                 {hold: unheld, last: scanned, isStanding: true},
	} {
		assert.Regexp(t, want, (&search{members: []*member{m}}).limitAdvice())
	}
}
