// Package doctor says why a pod, claim or snapshot is stuck, and what mends it. Gather and TryStores collect the
// facts, and Examine judges them without another request. It repeats messages, and never decides by their text.
package doctor

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
)

// Finding is one thing that is wrong.
type Finding struct {
	Subject string `json:"subject"`
	Problem string `json:"problem"`
	Fix     string `json:"fix"`
}

// Report is the result of an examination.
type Report struct {
	Findings []Finding
	// Open is what could not be judged, or is still under way. While there is any, "nothing is wrong" is not known.
	Open []string
	// Notes are what may be meant, and so is no fault.
	Notes   []string
	Checked Tally
}

// Tally counts the objects that were examined in full.
type Tally map[Kind]int

func (t Tally) String() string {
	var parts []string
	for _, kind := range []Kind{Pod, Claim, PV, Snapshot, GroupSnapshot, Node, Store} {
		switch t[kind] {
		case 0:
		case 1:
			parts = append(parts, "1 "+kind.word())
		default:
			parts = append(parts, fmt.Sprintf("%d %ss", t[kind], kind.word()))
		}
	}

	if len(parts) == 0 {
		return "the installation only, as nothing here uses localpath"
	}
	return strings.Join(parts, ", ") + ", as far as localpath is concerned"
}

// exam is one examination. Its methods that return verdicts change nothing.
type exam struct {
	*Facts
	index

	report Report
	said   sets.Set[Finding]
	// counted holds the subjects in the tally: two pods may lead to one claim.
	counted sets.Set[string]
	// dataByNode is made when it is first needed.
	dataByNode map[string][]*inventory.Volume
}

// Examine judges a target, and speaks of nothing else.
func Examine(facts *Facts, target Target) Report {
	e := &exam{
		Facts: facts, index: indexOf(facts),
		report: Report{Checked: Tally{}}, said: sets.New[Finding](), counted: sets.New[string](),
	}

	key := client.ObjectKey{Namespace: target.Namespace, Name: target.Name}
	switch target.Kind {
	case Everything:
		e.examineNamespaces()
		if target.Namespace == "" {
			e.examineCluster()
		}
	case ClaimOrPod:
		e.examinePodWithClaims(e.pods[key])
		e.examineClaimWithPods(e.claims[key])
	case Pod:
		e.examinePodWithClaims(e.pods[key])
	case Claim:
		e.examineClaimWithPods(e.claims[key])
	case PV:
		e.examinePV(e.PV(target.Name))
	case Node:
		e.examineNodeWithData(target.Name)
	case StatefulSet:
		e.examineStatefulSet(key)
	case Snapshot:
		e.examineSnapshots(func(name string) bool { return name == target.Name })
	case GroupSnapshot:
		e.examineGroups(func(name string) bool { return name == target.Name })
	case Store:
		e.examineStores()
	}

	if target.Kind != Everything && len(e.report.Checked) == 0 && len(e.report.Findings) == 0 {
		e.say(target.String(), open("localpath keeps no storage for it, so that was not checked"))
	}
	if len(e.Unread) > 0 {
		e.say("cluster", open("you may not read %v, so what they would show was not checked", e.Unread))
	}
	return e.report
}

// say puts verdicts in the report, each once.
func (e *exam) say(subject string, verdicts ...verdict) {
	for _, v := range verdicts {
		finding := Finding{Subject: subject, Problem: v.problem, Fix: v.fix}
		if e.said.Has(finding) {
			continue
		}

		e.said.Insert(finding)
		switch v.weight {
		case undecided:
			e.report.Open = append(e.report.Open, subject+": "+v.problem)
		case noteworthy:
			e.report.Notes = append(e.report.Notes, subject+": "+v.problem)
		case blocking, harmful:
			e.report.Findings = append(e.report.Findings, finding)
		}
	}
}

func (e *exam) count(kind Kind, subject string) {
	if !e.counted.Has(subject) {
		e.counted.Insert(subject)
		e.report.Checked[kind]++
	}
}

// examineNamespaces covers every namespaced object that was gathered.
func (e *exam) examineNamespaces() {
	e.say("cluster", e.judgeInstall()...)
	for i := range e.Pods {
		e.examinePod(&e.Pods[i])
	}
	for i := range e.Claims {
		e.examineClaim(&e.Claims[i])
	}
	e.examineSnapshots(func(string) bool { return true })
	e.examineGroups(func(string) bool { return true })
}

// examineCluster covers what belongs to no namespace.
func (e *exam) examineCluster() {
	for i := range e.Nodes {
		host := e.HostOn(&e.Nodes[i])
		// Localpath may be kept off a node on purpose.
		if host.Local != nil || e.DriverPod(host.Name) != nil {
			e.examineHost(host)
		}
	}

	for i := range e.PVs {
		e.examineReclaimed(&e.PVs[i])
	}
	for _, journal := range e.Replacing {
		e.say(targetOf(PV, "", journal.PVName).String(), e.judgeReplacement(journal.PVName))
	}
	e.examineUnowned(func(string) bool { return true })
	e.examineConfig()
	e.examineSchedules()
	e.examineStores()
}

func (e *exam) examinePodWithClaims(pod *corev1.Pod) {
	if pod == nil {
		return
	}

	e.examinePod(pod)
	for _, claim := range e.claimsOf(pod) {
		e.examineClaim(claim)
	}
}

// examineClaimWithPods also says what the claim does to its pods, but not what their other claims do.
func (e *exam) examineClaimWithPods(claim *corev1.PersistentVolumeClaim) {
	if claim == nil {
		return
	}

	e.examineClaim(claim)
	unrelated := func(v verdict) bool { return len(v.claims) > 0 && !slices.Contains(v.claims, claim.Name) }
	for _, pod := range e.usersOf(claim) {
		e.say(subjectOf(Pod, pod), slices.DeleteFunc(e.judgePod(pod), unrelated)...)
	}
}

func (e *exam) examinePod(pod *corev1.Pod) {
	e.say(subjectOf(Pod, pod), e.judgePod(pod)...)
	if hasInlineVolume(pod) || slices.ContainsFunc(e.claimsOf(pod), e.isOurs) {
		e.count(Pod, subjectOf(Pod, pod))
	}
}

func (e *exam) examineClaim(claim *corev1.PersistentVolumeClaim) {
	e.say(subjectOf(Claim, claim), e.judgeClaim(claim)...)
	if e.isOurs(claim) {
		e.say(subjectOf(Claim, claim), e.judgeProtection(claim)...)
		e.say(subjectOf(Claim, claim), e.judgePolicy(claim)...)
		e.say(subjectOf(Claim, claim), e.judgeStandby(claim)...)
		e.count(Claim, subjectOf(Claim, claim))
	}
}

// examinePV speaks of a bound PV's data, and leaves its claim's pods out.
func (e *exam) examinePV(pv *corev1.PersistentVolume) {
	if pv == nil {
		return
	}

	e.say(subjectOf(PV, pv), e.judgePV(pv, e.claimBoundTo(pv))...)
	if kube.HandleOf(pv) != "" {
		e.count(PV, subjectOf(PV, pv))
	}
}

// examineReclaimed looks at a PV that should be going away. A retained one waits for an admin, which is no fault.
func (e *exam) examineReclaimed(pv *corev1.PersistentVolume) {
	if kube.HandleOf(pv) != "" && kube.IsReclaimed(pv) {
		e.examinePV(pv)
	}
}

func subjectOf(kind Kind, object client.Object) string {
	return Target{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}.String()
}
