package pause

import (
	"context"
	"time"
)

// Recover has nothing to do on Windows, where nothing is paused.
func (*Pauser) Recover() error { return nil }

// Stop finds no pod on Windows.
func (*Pauser) Stop(context.Context, string, []string) (bool, error) { return false, nil }

// Resume has nothing to do on Windows.
func (*Pauser) Resume(context.Context, string) error { return nil }

// HasLapsed is true on Windows.
func (*Pauser) HasLapsed(string) bool { return true }

// LetDie has nothing to do on Windows.
func (*Pauser) LetDie(context.Context, string) error { return nil }

// Thaw has nothing to do on Windows.
func (*Pauser) Thaw() ([]string, error) { return nil, nil }

// Obstacle says why no pod can be paused.
func (*Pauser) Obstacle() string { return "it runs Windows" }

// SetDeadlines has nothing to do on Windows, which holds no lease.
func (*Pauser) SetDeadlines([]Deadline) error { return nil }

// Uptime is not needed on Windows.
func Uptime() time.Duration { return 0 }
