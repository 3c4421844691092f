package pool

// GuardPins has nothing to do: a bind mount keeps its directory, whatever becomes of the path and of this process.
func (Item) GuardPins() error { return nil }
