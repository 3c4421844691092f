package lease

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func armed() (Holder, Grantor) {
	g, answer := Grantor{}.Asked(Request{}, 0, false, 7)
	return Holder{}.Answered("standby", Request{}, 0, answer), g
}

func TestALeaseEndsBeforeItCanBeRevokedThoughBothClocksAreOff(t *testing.T) {
	h, g := armed()
	require.True(t, h.MayWrite(Length-1))
	require.False(t, h.MayWrite(Length))
	require.Equal(t, Granted, g.Revoking(h.Term, Wait-1).State)
	require.Equal(t, Revoked, g.Revoking(h.Term, Wait).State)
	require.Equal(t, Granted, g.Revoking(h.Term-1, Wait).State, "the order is for another term")

	ends, revoked := Length*100/95, Wait*100/105
	require.Greater(t, revoked-ends, time.Second/2)
}

func TestATermIsReleasedOrRevokedButNeverBoth(t *testing.T) {
	h, g := armed()
	release, _ := h.RequestFor("standby", true)
	renewal, _ := h.RequestFor("standby", false)

	released, answer := g.Asked(release, 0, false, 0)
	require.False(t, h.Answered("standby", release, 0, answer).IsArmed())
	released, _ = released.Asked(renewal, 0, false, 0)
	require.Equal(t, Released, released.Revoking(h.Term, time.Hour).State, "a renewal that comes late changes nothing")

	for _, request := range []Request{release, renewal} {
		_, answer = g.Revoking(h.Term, Wait).Asked(request, Wait, true, 0)
		require.Equal(t, h, h.Answered("standby", request, Wait, answer))
	}
}

func TestOnlyItsOwnStandbysAnswerToItsOwnTermCounts(t *testing.T) {
	h, g := armed()
	renewal, _ := h.RequestFor("standby", false)
	_, isDue := h.RequestFor("other", false)
	require.False(t, isDue)

	later, _ := g.Asked(Request{}, 0, false, 0)
	require.Greater(t, later.Term, g.Term)
	_, refusal := later.Asked(renewal, 0, true, 0)
	require.Equal(t, h, h.Answered("standby", renewal, time.Minute, refusal))

	_, grant := g.Asked(renewal, time.Minute, false, 0)
	require.False(t, Holder{}.Answered("standby", renewal, time.Minute, grant).IsArmed(), "it has disarmed meanwhile")
	require.Equal(t, time.Minute+Length, h.Answered("standby", renewal, time.Minute, grant).Until)
}
