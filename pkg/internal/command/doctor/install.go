package doctor

import (
	"slices"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/config"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
)

const fixInstall = "install localpath (kubectl apply -k deploy, or helm install) with the pools that it had, if any; " +
	"an uninstall deletes no data"

func (e *exam) judgeInstall() []verdict {
	if e.Installed() && e.Controller == nil {
		return open("deployment %s was not found in namespace %s (see --install-namespace), "+
			"so the controller was not checked", controllerName, e.Namespace).alone()
	}
	return e.judgeController()
}

// judgeController returns nothing if the controller runs, as far as is known.
func (e *exam) judgeController() []verdict {
	if !e.Installed() {
		return blocks("localpath is not installed").fixedBy(fixInstall).alone()
	}

	// A Deployment that Kubernetes has never looked at says nothing: the controller may run outside the cluster.
	controller := e.Controller
	if controller == nil || controller.Status.ObservedGeneration == 0 || controller.Status.AvailableReplicas > 0 {
		return nil
	}

	down := blocks("the controller is not running")
	if controller.Spec.Replicas != nil && *controller.Spec.Replicas == 0 {
		return down.fixedBy("kubectl -n %s scale deployment %s --replicas=1", e.Namespace, controllerName).alone()
	}
	return down.fixedBy("get its pod to start; see why it does not with: "+
		"kubectl -n %s describe pods -l app.kubernetes.io/component=controller", e.Namespace).alone()
}

// underWay is the verdict on work that is the controller's to do.
func (e *exam) underWay(format string, args ...any) []verdict {
	down := e.judgeController()
	if len(down) > 0 {
		return down
	}
	return open(format, args...).alone()
}

// judgeReplacement is for a PV whose replacement has not ended.
func (e *exam) judgeReplacement(pv string) verdict {
	for _, journal := range e.Replacing {
		if journal.PVName == pv && journal.Damage != nil {
			return blocks("the replacement of PV %s cannot go on: %v", pv, journal.Damage).
				fixedBy("see that the PV exists with the policy Retain, and then delete that ConfigMap")
		}
	}

	return blocks("the replacement of PV %s has not ended", pv).
		fixedBy("see that the controller runs, which finishes it; kubectl get localpathreplacements shows what it waits for")
}

// isReplacing takes the name or the handle of a PV.
func (e *exam) isReplacing(name string) bool {
	return slices.ContainsFunc(e.Replacing, func(journal replacement.Journal) bool {
		return journal.PVName == name || kube.HandleOf(journal.Old) == name
	})
}

// judgeConfigError says why a node runs with an earlier configuration.
func (e *exam) judgeConfigError(node *api.LocalPathNode) []verdict {
	if node.Status.ConfigError == "" {
		return nil
	}

	return harms("%s", node.Status.ConfigError).
		fixedBy("kubectl -n %s edit configmap %s", e.Namespace, node.Status.ConfigErrorIn).alone()
}

func (e *exam) examineConfig() {
	// A rule names no node when it has a hostname label in place of a name.
	for _, name := range e.ConfiguredNodes {
		if e.Node(name) == nil {
			e.say("configuration", harms("no Node is named %q: use a name from kubectl get nodes", name).
				fixedBy("kubectl -n %s edit configmap %s", e.Namespace, config.MapName))
		}
	}

	for _, review := range e.Rancher {
		subject := "configmap/" + review.Namespace + "/" + rancher.MapName
		if review.Unreadable != nil {
			e.say(subject, harms("%v", review.Unreadable).
				fixedBy("kubectl -n %s edit configmap %s", review.Namespace, rancher.MapName))
		}
		for _, thing := range review.NotTakenOver {
			e.say(subject, harms("localpath does not take over %s", thing).
				fixedBy("do without it, and leave it out of the copy in namespace %s", e.Namespace))
		}
		for _, class := range review.Refused {
			e.say("storageclass/"+class.Name, harms("%v", class.Why).fixedBy("keep this class on another provisioner"))
		}
	}
}
