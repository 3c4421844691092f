package pause

import "time"

// Deadline is when a volume's pods are fenced, which means frozen until the deadline is raised or withdrawn.
// A process of its own sees to that, so that it holds whatever becomes of the driver.
type Deadline struct {
	// Name is fit for a file.
	Name string `json:"name"`
	// Term tells one run of deadlines from the next. Within a term, a deadline never falls.
	Term int64 `json:"term"`
	// Until is an Uptime.
	Until time.Duration `json:"until"`
	// Pods are UIDs. Nil leaves those that were given before.
	Pods []string `json:"pods"`
}
