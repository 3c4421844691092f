package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LocalPathSchedule snapshots or backs up every claim that it selects, and prunes those copies. Deleting it deletes nothing.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=lpsched,categories=localpath
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name becomes a label: use at most 63 characters"
// +kubebuilder:printcolumn:name=Schedule,type=string,JSONPath=`.spec.schedule`
// +kubebuilder:printcolumn:name=Class,type=string,JSONPath=`.spec.class`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Last-Run,type=date,JSONPath=`.status.lastRun`
// +kubebuilder:printcolumn:name=Next-Run,type=string,JSONPath=`.status.nextRun`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type LocalPathSchedule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec ScheduleSpec `json:"spec"`
	// +optional
	Status ScheduleStatus `json:"status,omitzero"`
}

// ScheduleSpec is what is asked.
type ScheduleSpec struct {
	// Schedule is a cron line of five fields, or a word such as @daily.
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^\s*(@[a-zA-Z]+|\S+(\s+\S+){4})\s*$')`,message="give five fields (minute, hour, day, month, weekday) as in '0 3 * * *', or a word such as @daily; the time zone goes in timeZone"
	Schedule string `json:"schedule"`
	// TimeZone is a name such as Europe/Berlin. The default is UTC.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	TimeZone string `json:"timeZone,omitempty"`
	// Class is a VolumeSnapshotClass. If that names a store, the copies are backups.
	// +kubebuilder:validation:MinLength=1
	Class string `json:"class"`
	// Selector picks claims by their labels, and NamespaceSelector by those of their namespaces. The default is all.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	Keep              Keep                  `json:"keep"`
	// Check says when the backups are read back: a cron line, or never. The default is noon on Sundays.
	// +optional
	// +kubebuilder:default="0 12 * * 0"
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^\s*(never|@[a-zA-Z]+|\S+(\s+\S+){4})\s*$')`,message="give five fields (minute, hour, day, month, weekday) as in '0 12 * * 0', a word such as @weekly, or never"
	Check string `json:"check,omitempty"`
}

// Keep says which copies of a claim stay. Each tier keeps the newest copy of so many hours, days, weeks or months,
// and counts only those that have a copy. A copy stays if any tier keeps it.
//
// +kubebuilder:validation:XValidation:rule="(has(self.last) && self.last > 0) || (has(self.hourly) && self.hourly > 0) || (has(self.daily) && self.daily > 0) || (has(self.weekly) && self.weekly > 0) || (has(self.monthly) && self.monthly > 0)",message="this would keep nothing: give last, hourly, daily, weekly or monthly a count of 1 or more"
type Keep struct {
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	Last int32 `json:"last,omitempty"`
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	Hourly int32 `json:"hourly,omitempty"`
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	Daily int32 `json:"daily,omitempty"`
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	Weekly int32 `json:"weekly,omitempty"`
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	Monthly int32 `json:"monthly,omitempty"`
}

// ScheduleStatus is what the controller reports.
type ScheduleStatus struct {
	// Conditions has Ready, which is false while the spec cannot be used, a claim has missed its run, or a check cannot be made.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// LastRun is when the latest run that has ended was due.
	// +optional
	LastRun metav1.Time `json:"lastRun,omitzero"`
	// +optional
	NextRun metav1.Time `json:"nextRun,omitzero"`
	// MissedCount counts the claims that lack their latest copy, and Missed names the first of them.
	// +optional
	MissedCount int32 `json:"missedCount,omitempty"`
	// +optional
	Missed []MissedClaim `json:"missed,omitempty"`
}

// MissedClaim is a claim of which a schedule has not got its copy.
type MissedClaim struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Message   string `json:"message"`
}

// LocalPathScheduleList is a list of schedules.
//
// +kubebuilder:object:root=true
type LocalPathScheduleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []LocalPathSchedule `json:"items"`
}
