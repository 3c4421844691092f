package doctor

import (
	"fmt"
	"slices"
)

// weight says what a verdict means for the pods that depend on its subject.
type weight int

const (
	// blocking explains why they do not start, so no vaguer cause is looked for.
	blocking weight = iota
	// harmful is wrong, but keeps no pod from starting.
	harmful
	// undecided is under way, or cannot be judged. It has no fix.
	undecided
	// noteworthy may be just what the user wants.
	noteworthy
)

// verdict is what is said of some subject.
type verdict struct {
	problem, fix string
	weight       weight
	// claims are those of a pod's claims that a verdict on the pod is about. None means that it may be about any.
	claims []string
}

func blocks(format string, args ...any) verdict {
	return verdict{problem: fmt.Sprintf(format, args...), weight: blocking}
}

func harms(format string, args ...any) verdict {
	return verdict{problem: fmt.Sprintf(format, args...), weight: harmful}
}

func open(format string, args ...any) verdict {
	return verdict{problem: fmt.Sprintf(format, args...), weight: undecided}
}

// fixedBy gives a verdict its one fix.
func (v verdict) fixedBy(format string, args ...any) verdict {
	v.fix = fmt.Sprintf(format, args...)
	return v
}

// orGiveUp adds what is left when the fix cannot be done. It cannot be written without what it loses.
func (v verdict) orGiveUp(when, command, loss string) verdict {
	v.fix += fmt.Sprintf(". Only if %s: %s, which loses %s", when, command, loss)
	return v
}

func (v verdict) about(claims ...string) verdict {
	v.claims = claims
	return v
}

func (v verdict) alone() []verdict { return []verdict{v} }

func anyBlocks(verdicts []verdict) bool {
	return slices.ContainsFunc(verdicts, func(v verdict) bool { return v.weight == blocking })
}

// allAbout marks verdicts on a pod as being about some of its claims.
func allAbout(verdicts []verdict, claims []string) []verdict {
	for i := range verdicts {
		verdicts[i].claims = claims
	}
	return verdicts
}
