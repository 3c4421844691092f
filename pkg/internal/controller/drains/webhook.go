package drains

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/drain"
	"github.com/localpath-csi/localpath/pkg/internal/plan/moving"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

const (
	webhookName = "drains.localpath.io"
	// justNow is how long after a move a drain may still ask for the pod that was moved, or for a move that has failed.
	justNow = 2 * time.Minute

	byCordon    = "cordoned"
	byNamespace = "namespaceAndNode"
)

// addWebhook has every controller serve it, and the leader keep its certificate.
func (r *reconciler) addWebhook(ctx context.Context, mgr manager.Manager) error {
	if r.WebhookPort == 0 {
		return nil
	}
	for _, kind := range []client.Object{&api.LocalPathMove{}, &api.LocalPathEvacuation{}} {
		if _, err := mgr.GetCache().GetInformer(ctx, kind); err != nil {
			return err
		}
	}

	own := &certificate{View: r.View}
	server := webhook.NewServer(webhook.Options{Port: r.WebhookPort, TLSOpts: []func(*tls.Config){func(config *tls.Config) {
		config.GetCertificate = own.get
	}}})
	server.Register("/evictions", &admission.Webhook{Handler: admission.HandlerFunc(r.admit)})
	server.Register("/cordons", &admission.Webhook{Handler: admission.HandlerFunc(r.admitCordon)})
	return errors.Join(
		mgr.Add(server), mgr.Add(manager.RunnableFunc(own.keep)),
		kube.Index(ctx, mgr, byCordon, func(node *corev1.Node) []string { return []string{strconv.FormatBool(drain.IsCordoned(node))} }),
		kube.Index(ctx, mgr, byNamespace, namespacesAndNodesOf),
	)
}

// namespacesAndNodesOf names the node that has a PV's data, and the one that had it before.
func namespacesAndNodesOf(pv *corev1.PersistentVolume) []string {
	if kube.HandleOf(pv) == "" || pv.Spec.ClaimRef == nil {
		return nil
	}
	namespace := pv.Spec.ClaimRef.Namespace
	return []string{namespace + "/" + topology.IDOf(pv), namespace + "/" + pv.Annotations[replicas.MovedFromAnnotation]}
}

// admitCordon always allows. A drain lists its pods right after its cordon, so the guard must exist by then.
func (r *reconciler) admitCordon(ctx context.Context, request admission.Request) admission.Response {
	var node corev1.Node
	err := json.Unmarshal(request.Object.Raw, &node)
	fate := r.fateOf(ctx, &node)
	if err == nil && !ptr.Deref(request.DryRun, false) && fate.Goes && r.holdsData(ctx, kube.NodeIDOf(&node)) {
		_, err = r.keepGuard(ctx, &node, fate)
	}
	if err != nil && !kube.IsRace(err) {
		log.FromContext(ctx).Error(err, "Cannot set a guard before a cordon", "node", node.Name)
	}
	return admission.Allowed("")
}

// admit allows what it cannot judge. The guard's budget holds the drain then.
func (r *reconciler) admit(ctx context.Context, request admission.Request) admission.Response {
	var asked policyv1.Eviction
	err := json.Unmarshal(request.Object.Raw, &asked)
	options := ptr.Deref(asked.DeleteOptions, metav1.DeleteOptions{})
	s := subject{
		ObjectKey: client.ObjectKey{Namespace: request.Namespace, Name: request.Name},
		// kubectl puts a dry run only in the Eviction.
		eviction: eviction{isDryRun: ptr.Deref(request.DryRun, false) || len(options.DryRun) > 0},
		isByUID:  options.Preconditions != nil && options.Preconditions.UID != nil,
	}
	isOurs := request.UserInfo.Username == "system:serviceaccount:"+r.Namespace+":"+controllerName
	if err != nil || (isOurs && !r.isGuard(s.ObjectKey)) {
		return admission.Allowed("")
	}

	if err := r.lookAt(ctx, &s); err != nil {
		log.FromContext(ctx).Error(err, "Cannot judge an eviction, so it is allowed")
		return admission.Allowed("")
	}
	return r.carryOut(ctx, s, decide(s.eviction))
}

func (r *reconciler) carryOut(ctx context.Context, s subject, a answer) admission.Response {
	var err error
	switch a.work {
	case evacuate:
		err = r.setDraining(ctx, s.nodeID, true, "a pod is being evicted from it")
		progress, isStuck := r.progressOf(ctx, s.nodeID)
		if a.text += ": " + progress; isStuck {
			a.text += ". Mend that; or, " + drain.Release(s.node)
		}
	case switchOver:
		var progress string
		progress, err = r.switchOver(ctx, s)
		a.text += ": " + progress
	case noWork:
	}
	if err != nil && !kube.IsRace(err) {
		log.FromContext(ctx).Error(err, "Cannot begin what an eviction asks for; the drain will ask again")
	}

	response := admission.Allowed("")
	if a.code != 0 {
		response = admission.Errored(a.code, errors.New(a.text))
		response.Result.Reason = metav1.StatusReasonNotFound
	}
	if a.code == http.StatusTooManyRequests {
		response.Result.Reason = metav1.StatusReasonTooManyRequests
	}
	if a.text != "" && (a.code == 0 || s.isDryRun) {
		return response.WithWarnings(a.text)
	}
	return response
}

// switchOver asks for the move unless that runs, and says how far it is.
func (r *reconciler) switchOver(ctx context.Context, s subject) (progress string, err error) {
	const beginning = "the move begins"
	name := moving.NameFor(s.switchover)
	earlier, err := kube.Find[api.LocalPathMove](ctx, r.Server, "", name)
	switch {
	case err != nil:
		return beginning, err
	case earlier != nil && earlier.Status.Ended == nil:
		return cmp.Or(earlier.Status.Message, beginning), nil
	case earlier != nil:
		if err := kube.DeleteByUID(ctx, r, earlier); err != nil {
			return beginning, err
		}
	}
	move := &api.LocalPathMove{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: s.switchover}
	return beginning, r.Logging("Asked for a switchover", "its node is being drained").Create(ctx, move)
}
