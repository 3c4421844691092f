package nodes

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

func (r *reconciler) addBinding(mgr manager.Manager) error {
	// A name's request for one id changes what it means to every other id that it has asked for.
	ownAndRivals := kube.Names(func(ctx context.Context, node *api.LocalPathNode) []string {
		return append(r.idsOf(ctx, cluster.NodeNamesOf(node)...), node.Name)
	})
	idsOfNode := kube.Names(func(ctx context.Context, kubeNode *corev1.Node) []string {
		return r.idsOf(ctx, kubeNode.Name)
	})

	return kube.NewController(mgr, "binding", 1).
		Watches(&api.LocalPathNode{}, ownAndRivals).
		Watches(&corev1.Node{}, idsOfNode, cluster.NodeChanges()).
		Complete(kube.Step(r.bind))
}

// idsOf returns the ids that the Nodes serve or have asked to serve.
func (r *reconciler) idsOf(ctx context.Context, nodeNames ...string) []string {
	var ids []string
	for _, name := range nodeNames {
		if name == "" {
			continue
		}
		for _, node := range r.DisksOf(ctx, name) {
			ids = append(ids, node.Name)
		}
	}
	return ids
}

func (r *reconciler) bind(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	node, err := kube.Find[api.LocalPathNode](ctx, r, "", key.Name)
	if node == nil {
		return 0, err
	}

	facts, err := r.bindingFacts(ctx, node)
	if err != nil {
		return 0, err
	}
	decided := decideBinding(facts)

	writer := r.Logging("Bound an id to a Node", "its driver has the id, and no live Node holds it", "node", decided.holder)
	if decided.gone {
		writer = r.Logging("Marked an id as gone", "its Node is deleted, or another machine has that name", "node", decided.holder)
	}
	err = kube.Change(ctx, writer, node, func() {
		node.Spec.NodeName = decided.holder
		if !decided.gone {
			node.Spec.GoneSince = nil
		} else if node.Spec.GoneSince == nil {
			node.Spec.GoneSince = new(metav1.Now())
		}
	})
	if err != nil {
		return 0, err
	}

	r.reportRefusals(ctx, node.Name, decided)
	hasProblems := r.reportProblems(ctx, node)
	if hasProblems || len(decided.refused) > 0 {
		return cluster.RemindInterval, nil
	}
	return 0, nil
}

func (r *reconciler) bindingFacts(ctx context.Context, node *api.LocalPathNode) (bindingFacts, error) {
	facts := bindingFacts{id: node.Name, holder: r.candidate(ctx, node.Spec.NodeName)}
	for _, applicant := range node.Status.Applicants {
		facts.applicants = append(facts.applicants, r.candidate(ctx, applicant.NodeName))
	}
	if facts.holder.exists {
		return facts, nil
	}

	var labelled corev1.NodeList
	err := r.List(ctx, &labelled, client.MatchingLabels{api.NodeIDLabel: node.Name}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return facts, err
	}
	for _, kubeNode := range labelled.Items {
		if kube.IsReady(&kubeNode) {
			facts.readyWithLabel = append(facts.readyWithLabel, kubeNode.Name)
		}
	}
	return facts, nil
}

func (r *reconciler) candidate(ctx context.Context, name string) candidate {
	kubeNode := cluster.Peek[corev1.Node](ctx, r.View, name)
	if kubeNode == nil {
		return candidate{name: name}
	}
	return r.candidateOf(ctx, kubeNode)
}

func (r *reconciler) candidateOf(ctx context.Context, kubeNode *corev1.Node) candidate {
	return candidate{
		name:    kubeNode.Name,
		exists:  true,
		ready:   kube.IsReady(kubeNode),
		machine: kubeNode.Status.NodeInfo.SystemUUID,
		label:   kube.NodeIDOf(kubeNode),
		asked:   r.idAskedBy(ctx, kubeNode.Name),
	}
}
