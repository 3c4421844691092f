package cluster

import (
	"maps"
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEqualMapsBecomeOne(t *testing.T) {
	var s sharedMaps[string, string]
	first := s.share(map[string]string{"app": "db", "tier": "gold"})
	second := s.share(map[string]string{"tier": "gold", "app": "db"})
	require.Equal(t, reflect.ValueOf(first).UnsafePointer(), reflect.ValueOf(second).UnsafePointer())
	require.Nil(t, s.share(nil))
}

func TestSharingChangesNoMapAndRemembersFew(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var s sharedMaps[string, string]
	for range 5 * mostShared {
		given := map[string]string{}
		for range random.IntN(4) {
			given[strconv.Itoa(random.IntN(12))] = strconv.Itoa(random.IntN(12))
		}
		require.Equal(t, maps.Clone(given), s.share(given))
		require.LessOrEqual(t, len(s.byHash), mostShared)
	}
}
