package track

import "github.com/localpath-csi/localpath/pkg/internal/storage/changes"

const noCopies = "a Windows node makes no copies"

type system struct{}

func (*Tracker) firstVerdict() Verdict { return Verdict{WhyNot: noCopies} }

// Watch returns the scan.
func (*Tracker) Watch(string, Pool) changes.Source { return changes.Scan(noCopies) }
