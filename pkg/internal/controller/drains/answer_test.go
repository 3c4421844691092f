package drains

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/localpath-csi/localpath/pkg/internal/plan/drain"
)

func TestAnEvictionIsHeldOnlyWhileDataMustLeave(t *testing.T) {
	goes := drain.Fate{Goes: true}
	for name, c := range map[string]struct {
		eviction
		code int32
		work work
		text string
	}{
		"another pod":                   {eviction{fate: goes, holdsData: true}, 0, noWork, ""},
		"a database":                    {eviction{role: usesData, fate: goes, holdsData: true}, 429, evacuate, "must leave first"},
		"the guard":                     {eviction{role: isGuard, fate: goes, holdsData: true}, 429, evacuate, "must leave first"},
		"the guard of an empty node":    {eviction{role: isGuard, fate: goes}, 0, noWork, ""},
		"the last controller":           {eviction{role: isController, fate: goes, holdsData: true}, 429, evacuate, "must leave first"},
		"that of a node that stays":     {eviction{role: isController, holdsData: true}, 0, noWork, ""},
		"a successor, with data left":   {eviction{role: isSuccessor, fate: goes, holdsData: true}, 429, evacuate, "must leave first"},
		"a successor":                   {eviction{role: isSuccessor, fate: goes}, 404, noWork, "has left"},
		"a reboot":                      {eviction{role: usesData, holdsData: true}, 0, noWork, "localpath.io/on-drain=move"},
		"a reboot, with a standby":      {eviction{role: usesData, holdsData: true, hasStandby: true}, 429, switchOver, "standby"},
		"whose node is cordoned too":    {eviction{role: usesData, holdsData: true, hasStandby: true, whyNoSwitch: "no"}, 0, noWork, "cannot switch over"},
		"a dry run":                     {eviction{role: usesData, isDryRun: true, fate: goes, holdsData: true}, 0, noWork, "would move"},
		"a dry run, with a standby":     {eviction{role: usesData, isDryRun: true, holdsData: true, hasStandby: true}, 0, noWork, "would switch"},
		"a dry run passes by the guard": {eviction{role: isGuard, isDryRun: true, fate: goes, holdsData: true}, 404, noWork, "would wait"},
	} {
		got := decide(c.eviction)
		assert.Equal(t, answer{code: c.code, work: c.work, text: got.text}, got, name)
		assert.Contains(t, got.text, c.text, name)
		assert.Equal(t, c.text == "", got.text == "", name)
	}
}
