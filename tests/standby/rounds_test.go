package standby_test

import "fmt"

// roundStep is a step of a round, as the standby's files show it. Its conditions are shell commands about one $journal.
type roundStep struct {
	name string
	// hasBegun starts no program, so that it can be polled fast. isUnderWay is asked once the driver is stopped.
	hasBegun, isUnderWay string
}

const (
	hasFooter     = `grep -qa lpround1 $journal`
	isApplied     = `[ ${journal%.journal}/ballast -nt $journal ]`
	noneIsApplied = `[ -z "$(find *.incoming -name ballast -newer $journal)" ]`
)

var (
	filling  = roundStep{"a journal fills", `[ -s $journal ]`, `[ -s $journal ] && ! ` + hasFooter}
	prepared = roundStep{"a journal waits for its commit", `[ -s $journal ] && [ ! -e ${journal%.journal}/ballast ]`, hasFooter + ` && ` + noneIsApplied}
	applying = roundStep{"a journal is applied", isApplied, `[ -e $journal ] && ` + isApplied}
)

// The ballast makes each step last long enough to be caught.
const churn = `touch /tmp/churn; while [ -e /tmp/churn ]; do dd if=/dev/urandom of=/data/ballast bs=1M count=12 conv=notrunc; sleep 1; done >/dev/null 2>&1 &`

const catchStep = `driver=$(pgrep -f '^[^ ]*localpath node'); cd /var/lib/localpath/.localpath/moves
while :; do
	for journal in *.journal; do
		%s || continue
		kill -STOP $driver; sleep 0.1
		if %s; then exit; fi
		kill -CONT $driver; sleep 0.3
	done
done`

// stopIn leaves a standby's driver stopped in a step.
func (s *site) stopIn(step roundStep, standby string) {
	s.In("db-0", churn)
	s.Do(s.t, "node", standby, "timeout", "3m", "sh", "-ec", fmt.Sprintf(catchStep, step.hasBegun, step.isUnderWay))
	s.In("db-0", "rm /tmp/churn")
}

func sourceDiesWhile(step roundStep) fault {
	return fault{"the source's power is cut while " + step.name, failsOver, func(s *site, source, standby string) func() {
		s.stopIn(step, standby)
		defer s.signalDriver(standby, "CONT")
		return s.powerOff(source)
	}}
}

func standbyDiesWhile(step roundStep) fault {
	return fault{"the standby's power is cut while " + step.name, runsOn, func(s *site, _, standby string) func() {
		s.stopIn(step, standby)
		return s.powerOff(standby)
	}}
}
