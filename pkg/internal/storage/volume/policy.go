package volume

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// NodeLoss says what becomes of a claim whose node or data is gone.
type NodeLoss string

// The values of the nodeLoss parameter.
const (
	NodeLossKeep     NodeLoss = "keep"
	NodeLossRecreate NodeLoss = "recreate"
	NodeLossRestore  NodeLoss = "restore"
)

// Policy is the part of a class that a PV carries as annotations, so that it can be edited there.
type Policy struct {
	NodeLoss      NodeLoss
	NodeLossGrace time.Duration
	KeepDeleted   time.Duration
}

// KeepIfUnsure is how long data is kept that was deleted without its owner being able to see it, whatever the policy says.
const KeepIfUnsure = 7 * 24 * time.Hour

// DefaultPolicy is that of a class with no parameters.
func DefaultPolicy() Policy { return Policy{NodeLoss: NodeLossKeep, NodeLossGrace: 10 * time.Minute} }

const (
	nodeLossAnnotation      = "localpath.io/node-loss"
	nodeLossGraceAnnotation = "localpath.io/node-loss-grace"
	keepDeletedAnnotation   = "localpath.io/keep-deleted"
)

func (p *Policy) setters(nodeLoss, grace, keepDeleted string) setters {
	return setters{
		nodeLoss:    oneOf(&p.NodeLoss, NodeLossKeep, NodeLossRecreate, NodeLossRestore),
		grace:       duration(&p.NodeLossGrace),
		keepDeleted: duration(&p.KeepDeleted),
	}
}

// PolicyOf reads a PV's annotations. With an error it returns the default, which recreates nothing.
func PolicyOf(annotations map[string]string) (Policy, error) {
	p := DefaultPolicy()
	known := p.setters(nodeLossAnnotation, nodeLossGraceAnnotation, keepDeletedAnnotation)
	own := map[string]string{}
	for key := range known {
		if value, set := annotations[key]; set {
			own[key] = value
		}
	}
	if err := known.apply("annotation", own, isKubernetesKey); err != nil {
		return DefaultPolicy(), err
	}
	return p, nil
}

// Annotations returns what differs from the default, as a PV carries it.
func (p *Policy) Annotations() map[string]string {
	annotations, usual := map[string]string{}, DefaultPolicy()
	if p.NodeLoss != usual.NodeLoss {
		annotations[nodeLossAnnotation] = string(p.NodeLoss)
	}
	if p.NodeLossGrace != usual.NodeLossGrace {
		annotations[nodeLossGraceAnnotation] = p.NodeLossGrace.String()
	}
	if p.KeepDeleted != usual.KeepDeleted {
		annotations[keepDeletedAnnotation] = p.KeepDeleted.String()
	}
	return annotations
}

func duration(target *time.Duration) func(string) error {
	return func(value string) error {
		value = strings.TrimSpace(value)
		parsed, err := time.ParseDuration(value)
		if count, inDays := strings.CutSuffix(value, "d"); inDays {
			var days uint64
			days, err = strconv.ParseUint(count, 10, 16)
			parsed = time.Duration(days) * 24 * time.Hour
		}
		if err != nil || parsed < 0 {
			return errors.New("use a duration with a unit, such as 90s, 10m, 12h or 7d")
		}
		*target = parsed
		return nil
	}
}

// Set changes the policy by the names and values of class parameters.
func (p *Policy) Set(values map[string]string) error {
	return p.setters("nodeLoss", "nodeLossGrace", "keepDeleted").apply("setting", values, isKubernetesKey)
}

// WriteTo returns a PV's annotations with the policy in them.
func (p *Policy) WriteTo(annotations map[string]string) map[string]string {
	written := p.Annotations()
	for key, value := range annotations {
		if key != nodeLossAnnotation && key != nodeLossGraceAnnotation && key != keepDeletedAnnotation {
			written[key] = value
		}
	}
	return written
}

// Differences describes each setting that another policy has otherwise. Form takes its name, this value and the other.
func (p *Policy) Differences(other Policy, form string) (described []string) {
	for _, setting := range [][3]string{
		{"keepDeleted", formatDuration(p.KeepDeleted), formatDuration(other.KeepDeleted)},
		{"nodeLoss", string(p.NodeLoss), string(other.NodeLoss)},
		{"nodeLossGrace", formatDuration(p.NodeLossGrace), formatDuration(other.NodeLossGrace)},
	} {
		if setting[1] != setting[2] {
			described = append(described, fmt.Sprintf(form, setting[0], setting[1], setting[2]))
		}
	}
	return described
}

func formatDuration(d time.Duration) string {
	const day = 24 * time.Hour
	if d >= day && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return d.String()
}
