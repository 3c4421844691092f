package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// WorkPhase says how far a request, or one part of it, has come.
type WorkPhase string

const (
	// WorkWaiting means that the work is planned, and waits for its turn.
	WorkWaiting WorkPhase = "Waiting"
	// WorkRunning means that the work has begun.
	WorkRunning WorkPhase = "Running"
	// WorkDone means that the work has ended well.
	WorkDone WorkPhase = "Done"
	// WorkFailed means that the work has ended badly.
	WorkFailed WorkPhase = "Failed"
	// WorkRefused means that nothing was begun.
	WorkRefused WorkPhase = "Refused"
)

// HasEnded reports whether the phase is final.
func (p WorkPhase) HasEnded() bool { return p == WorkDone || p == WorkFailed || p == WorkRefused }

// Progress is the part of the status that requests of several kinds share.
type Progress struct {
	// +optional
	Phase WorkPhase `json:"phase,omitempty"`
	// Message says what the work waits for, or how it ended.
	// +optional
	Message string `json:"message,omitempty"`
	// Since is when the phase began. The controller deletes the object an hour after its end.
	// +optional
	Since metav1.Time `json:"since,omitzero"`
	// Conditions has Ready, which is true once the phase is Done.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
