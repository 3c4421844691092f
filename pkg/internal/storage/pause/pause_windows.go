package pause

import "context"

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
