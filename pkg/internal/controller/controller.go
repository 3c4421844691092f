// Package controller runs the cluster-wide reconcilers under one leader election. It never touches a node's disk.
package controller

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/localpath-csi/localpath/pkg/internal/controller/capacity"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/controller/drains"
	"github.com/localpath-csi/localpath/pkg/internal/controller/evacuate"
	"github.com/localpath-csi/localpath/pkg/internal/controller/inherit"
	"github.com/localpath-csi/localpath/pkg/internal/controller/lifecycle"
	"github.com/localpath-csi/localpath/pkg/internal/controller/metrics"
	"github.com/localpath-csi/localpath/pkg/internal/controller/move"
	"github.com/localpath-csi/localpath/pkg/internal/controller/nodeloss"
	"github.com/localpath-csi/localpath/pkg/internal/controller/nodes"
	"github.com/localpath-csi/localpath/pkg/internal/controller/provision"
	"github.com/localpath-csi/localpath/pkg/internal/controller/release"
	"github.com/localpath-csi/localpath/pkg/internal/controller/replace"
	"github.com/localpath-csi/localpath/pkg/internal/controller/replica"
	"github.com/localpath-csi/localpath/pkg/internal/controller/resize"
	"github.com/localpath-csi/localpath/pkg/internal/controller/rollback"
	"github.com/localpath-csi/localpath/pkg/internal/controller/schedules"
	"github.com/localpath-csi/localpath/pkg/internal/controller/snapshot"
	"github.com/localpath-csi/localpath/pkg/internal/controller/stores"
	"github.com/localpath-csi/localpath/pkg/internal/controller/tenants"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// Options configure the controller.
type Options struct {
	Namespace      string
	LeaderElection bool
	Affinity       topology.Form
	GuardScaleDown bool
	// TemplateRoom is the room shown to cluster-autoscaler for a new node. 0 means that of the largest node.
	TemplateRoom int64
	// RecreateLostClaims lets the controller replace the claims of lost volumes without a LocalPathRelease.
	RecreateLostClaims bool
	// RancherName is the provisioner name of rancher's to serve too, or "".
	RancherName string
	// SnapshotClass is the name of the snapshot classes to make, or "".
	SnapshotClass string
	Schedules     schedules.Shipped
	Drains        drains.Options
	// TenantJobs returns the work that the controller does for users with rights in one namespace.
	TenantJobs func(tenants.Access) tenants.Jobs
}

// Run works until the context ends or the leadership is lost. It calls ready once its caches are filled.
func Run(ctx context.Context, config *rest.Config, options Options, ready func()) error {
	clientset, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	version, err := clientset.Discovery().ServerVersion()
	if err != nil {
		return fmt.Errorf("reach the API server: %w", err)
	}
	options.Affinity = options.Affinity.Resolve(version.GitVersion)
	mgr, err := kube.NewManager(config, manager.Options{
		Cache:          cluster.CacheOptions(options.Namespace),
		LeaderElection: options.LeaderElection, LeaderElectionID: "localpath-controller", LeaderElectionNamespace: options.Namespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return err
	}
	// The default lets an object have 25 Events and then one in five minutes, which would hide its latest problem.
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{QPS: 0.1}))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: clientset.CoreV1().Events("")})
	events := cluster.NewEvents(broadcaster.NewRecorder(mgr.GetScheme(), corev1.EventSource{Component: volume.DriverName}))
	view, err := cluster.NewView(ctx, mgr, events, options.Namespace)
	if err != nil {
		return err
	}
	view.RancherFlag = options.RancherName
	if err := addReconcilers(ctx, mgr, view, clientset, options); err != nil {
		return err
	}
	access := tenants.Access{Affinity: options.Affinity, ServerVersion: version.GitVersion}
	if err := tenants.Add(mgr, view, access, options.TenantJobs); err != nil {
		return err
	}

	go func() {
		if mgr.GetCache().WaitForCacheSync(ctx) {
			ready()
		}
	}()
	return mgr.Start(ctx)
}

func addReconcilers(ctx context.Context, mgr manager.Manager, view *cluster.View, clientset kubernetes.Interface, options Options) error {
	room, err := capacity.Add(ctx, mgr, view, options.TemplateRoom)
	if err != nil {
		return err
	}

	provisioning, err := provision.Add(ctx, mgr, view, provision.Options{
		Clientset: clientset, Affinity: options.Affinity, HoldBack: room.HoldBack,
	})
	if err != nil {
		return err
	}

	return errors.Join(
		mgr.Add(view.DeferredWrites),
		lifecycle.Add(mgr, view, provisioning.WakePV),
		inherit.Add(mgr, view, provisioning.ServeRancher),
		replace.Add(mgr, view, options.Affinity),
		nodes.Add(mgr, view, options.GuardScaleDown),
		nodeloss.Add(mgr, view, options.RecreateLostClaims),
		evacuate.Add(mgr, view),
		drains.Add(ctx, mgr, view, options.Drains),
		release.Add(mgr, view),
		resize.Add(mgr, view),
		snapshot.Add(mgr, view, options.SnapshotClass),
		schedules.Add(mgr, view, options.Schedules),
		metrics.Add(mgr, view),
		rollback.Add(ctx, mgr, view, options.SnapshotClass),
		move.Add(mgr, view),
		replica.Add(ctx, mgr, view, options.Affinity),
		stores.Add(mgr, view, clientset.AdmissionregistrationV1()),
	)
}
