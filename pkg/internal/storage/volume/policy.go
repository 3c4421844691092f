package volume

import (
	"errors"
	"fmt"
	"maps"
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
	NodeLossFailover NodeLoss = "failover"
)

// ReplacesClaim reports whether a lost volume's claim is given up for a new one.
func (n NodeLoss) ReplacesClaim() bool { return n == NodeLossRecreate || n == NodeLossRestore }

// Policy is the part of a class that a PV carries as annotations, so that it can be edited there.
type Policy struct {
	NodeLoss      NodeLoss
	NodeLossGrace time.Duration
	KeepDeleted   time.Duration
	Standby       bool
	// FailoverLag is the furthest that a standby may be behind, and still take over by itself.
	FailoverLag time.Duration
}

// WantsStandby is also true of nodeLoss: failover, which has no meaning without one.
func (p *Policy) WantsStandby() bool { return p.Standby || p.NodeLoss == NodeLossFailover }

// KeepIfUnsure is how long data is kept that was deleted without its owner being able to see it, whatever the policy says.
const KeepIfUnsure = 7 * 24 * time.Hour

// DefaultPolicy is that of a class with no parameters.
func DefaultPolicy() Policy {
	return Policy{NodeLoss: NodeLossKeep, NodeLossGrace: 10 * time.Minute, FailoverLag: 5 * time.Minute}
}

// setting is one part of a policy.
type setting struct {
	parameter, annotation string
	// stored is its value as an annotation has it, and shown as a person would write it.
	stored, shown string
	set           func(string) error
}

func (p *Policy) settings() []setting {
	timed := func(parameter, annotation string, value *time.Duration) setting {
		return setting{parameter, annotation, value.String(), formatDuration(*value), duration(value)}
	}
	setStandby := func(value string) (err error) {
		p.Standby, err = ParseBool(value)
		return err
	}
	setNodeLoss := oneOf(&p.NodeLoss, NodeLossKeep, NodeLossRecreate, NodeLossRestore, NodeLossFailover)
	return []setting{
		timed("keepDeleted", "localpath.io/keep-deleted", &p.KeepDeleted),
		{"nodeLoss", "localpath.io/node-loss", string(p.NodeLoss), string(p.NodeLoss), setNodeLoss},
		timed("nodeLossGrace", "localpath.io/node-loss-grace", &p.NodeLossGrace),
		{"standby", "localpath.io/standby", strconv.FormatBool(p.Standby), strconv.FormatBool(p.Standby), setStandby},
		timed("failoverLag", "localpath.io/failover-lag", &p.FailoverLag),
	}
}

// setters are by the names of class parameters.
func (p *Policy) setters() setters {
	known := setters{}
	for _, s := range p.settings() {
		known[s.parameter] = s.set
	}
	return known
}

// PolicyOf reads a PV's annotations. With an error it returns the default, which recreates nothing.
func PolicyOf(annotations map[string]string) (Policy, error) {
	p := DefaultPolicy()
	known, own := setters{}, map[string]string{}
	for _, s := range p.settings() {
		if value, isSet := annotations[s.annotation]; isSet {
			known[s.annotation], own[s.annotation] = s.set, value
		}
	}
	if err := known.apply("annotation", own, isKubernetesKey); err != nil {
		return DefaultPolicy(), err
	}
	return p, nil
}

// Annotations returns what differs from the default, as a PV carries it.
func (p *Policy) Annotations() map[string]string { return p.WriteTo(nil) }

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
	return p.setters().apply("setting", values, isKubernetesKey)
}

// WriteTo returns a PV's annotations with the policy in them.
func (p *Policy) WriteTo(annotations map[string]string) map[string]string {
	written, usual := map[string]string{}, new(DefaultPolicy()).settings()
	maps.Copy(written, annotations)
	for n, s := range p.settings() {
		written[s.annotation] = s.stored
		if s.stored == usual[n].stored {
			delete(written, s.annotation)
		}
	}
	return written
}

// Differences describes each setting that another policy has otherwise. Form takes its name, this value and the other.
func (p *Policy) Differences(other Policy, form string) (described []string) {
	theirs := other.settings()
	for n, s := range p.settings() {
		if s.shown != theirs[n].shown {
			described = append(described, fmt.Sprintf(form, s.parameter, s.shown, theirs[n].shown))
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
