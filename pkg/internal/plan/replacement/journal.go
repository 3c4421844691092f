package replacement

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// The values of kube.JournalLabel, and the keys of a journal's ConfigMap.
const (
	unfinished = "unfinished"
	verbKey    = "verb"
	entryKey   = "replacement.json"
)

// Entry is the stored plan of a replacement.
type Entry struct {
	Old *corev1.PersistentVolume `json:"old"`
	New *corev1.PersistentVolume `json:"new"`
	// Pods are those that used the old PV, and are restarted.
	Pods []types.UID `json:"pods,omitempty"`
	// Mark tells the PVs that this replacement has set to Retain. A journal of format 1 has none.
	Mark string `json:"mark,omitempty"`
	// Policy is what the new PV gets once its claim is Bound again. A journal of format 1 has that in New.
	Policy corev1.PersistentVolumeReclaimPolicy `json:"policy,omitempty"`
	// ClaimWasDeleted means that the claim was deleted while the old PV still had its own policy. Only a move replaces such a PV.
	ClaimWasDeleted bool `json:"claimWasDeleted,omitempty"`
}

// Journal is kept in a ConfigMap from before the old PV is touched, and stays there as a record.
type Journal struct {
	Entry

	Operation api.Operation
	// PVName is known even of a journal that is damaged.
	PVName string
	// Damage says why the entry cannot be read, or is nil.
	Damage error
	Stored *corev1.ConfigMap
}

// JournalName returns the name of the ConfigMap for an operation on a PV.
func JournalName(operation api.Operation, pv string) string {
	name := journalPrefix(operation) + pv
	if len(name) > validation.DNS1123SubdomainMaxLength {
		return journalPrefix(operation) + volume.Hash(pv)
	}
	return name
}

func journalPrefix(operation api.Operation) string { return "localpath-" + string(operation) + "-" }

// IsJournal reports whether a ConfigMap holds a journal, finished or not.
func IsJournal(stored *corev1.ConfigMap) bool { return stored.Labels[kube.JournalLabel] != "" }

// ReadJournal parses a journal's ConfigMap.
func ReadJournal(stored *corev1.ConfigMap) Journal {
	j := Journal{Stored: stored, Operation: api.Operation(stored.Data[verbKey])}

	err := json.Unmarshal([]byte(stored.Data[entryKey]), &j.Entry)
	if err != nil || j.Old == nil || j.New == nil || j.Old.Name == "" {
		j.Entry = Entry{}
		j.PVName = strings.TrimPrefix(stored.Name, journalPrefix(j.Operation))
		j.Damage = fmt.Errorf("ConfigMap %s/%s is damaged: restore its PV by hand, and delete it", stored.Namespace, stored.Name)
		return j
	}

	j.PVName = j.Old.Name
	j.Policy = cmp.Or(j.Policy, j.New.Spec.PersistentVolumeReclaimPolicy)
	return j
}

// Unfinished returns the journals of the replacements that have not ended.
func Unfinished(ctx context.Context, reader client.Reader, namespace string) ([]Journal, error) {
	return list(ctx, reader, namespace, unfinished)
}

// Finished returns the records of the replacements that have ended.
func Finished(ctx context.Context, reader client.Reader, namespace string) ([]Journal, error) {
	return list(ctx, reader, namespace, kube.JournalFinished)
}

func list(ctx context.Context, reader client.Reader, namespace, state string) ([]Journal, error) {
	var stored corev1.ConfigMapList
	err := reader.List(ctx, &stored, client.InNamespace(namespace), client.MatchingLabels{kube.JournalLabel: state})
	if err != nil {
		return nil, err
	}

	journals := make([]Journal, len(stored.Items))
	for i := range stored.Items {
		journals[i] = ReadJournal(&stored.Items[i])
	}
	return journals, nil
}

// UnfinishedOf returns the journal of a PV's replacement that has not ended, or nil.
func UnfinishedOf(ctx context.Context, reader client.Reader, namespace, pv string) (*Journal, error) {
	journals, err := Unfinished(ctx, reader, namespace)
	for i := range journals {
		if journals[i].PVName == pv {
			return &journals[i], nil
		}
	}
	return nil, err
}

// Begin stores a journal, in place of the record of an earlier replacement of the same kind.
func Begin(ctx context.Context, server client.Client, namespace string, operation api.Operation, entry Entry) error {
	text, err := json.MarshalIndent(entry, "", " ")
	if err != nil {
		return err
	}

	stored := &corev1.ConfigMap{Data: map[string]string{verbKey: string(operation), entryKey: string(text)}}
	stored.Namespace = namespace
	stored.Name = JournalName(operation, entry.Old.Name)
	stored.Labels = map[string]string{kube.JournalLabel: unfinished}

	if err := Forget(ctx, server, namespace, operation, entry.Old.Name); err != nil {
		return err
	}
	return server.Create(ctx, stored)
}

// Finish leaves the journal as a record, on which nothing acts.
func (j Journal) Finish(ctx context.Context, server client.Client) error {
	return kube.Change(ctx, server, j.Stored, func() { j.Stored.Labels[kube.JournalLabel] = kube.JournalFinished })
}

// Name returns the name of the journal's ConfigMap.
func (j Journal) Name() string { return j.Stored.Name }

// Handles returns the volumes whose data the journal wants.
func (j Journal) Handles() []string {
	return []string{j.PVName, kube.HandleOf(j.Old), kube.HandleOf(j.New)}
}

// Concerns reports whether the journal wants a volume's data.
func (j Journal) Concerns(handle string) bool { return slices.Contains(j.Handles(), handle) }

// Forget deletes the record of a replacement that has ended.
func Forget(ctx context.Context, server client.Client, namespace string, operation api.Operation, pv string) error {
	stored, err := kube.Find[corev1.ConfigMap](ctx, server, namespace, JournalName(operation, pv))
	if stored == nil || stored.Labels[kube.JournalLabel] != kube.JournalFinished {
		return err
	}
	return kube.Remove(ctx, server, stored)
}
