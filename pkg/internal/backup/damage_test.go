package backup

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

func TestAGroupFallsBackTogether(t *testing.T) {
	// Each word is a backup: its volume, its age, and a ! if it is damaged.
	ageOfGood := func(words string) string {
		var all []Held
		for word := range strings.FieldsSeq(words) {
			b := api.Backup{Volume: word[:1], Snapshot: word[:2], Group: word[1:2], Damaged: strings.HasSuffix(word, "!")}
			b.Taken = metav1.NewMicroTime(time.Unix(1000-int64(word[1]), 0))
			all = append(all, Held{Backup: b})
		}
		if good := NewestGood(all, &all[0].Backup); good != nil {
			return good.Snapshot
		}
		return "none"
	}
	for words, want := range map[string]string{
		"a0 b0 a1 b1": "a0", "a0! b0 a1 b1": "a1", "a0 b0! a1 b1": "a1", "a0 b0! a1 a2 b2": "a2",
		"a0! b0 a1 b1! a2 b2": "a2", "a0! b0 a1": "none", "a0!": "none",
	} {
		assert.Equal(t, want, ageOfGood(words), words)
	}
}
