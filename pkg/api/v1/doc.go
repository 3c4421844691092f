// Package v1 holds the objects through which the controller and the nodes talk.
// Nodes report in the status of nodes, data, replicas and store tasks, and the controller in that of requests and schedules.
// Deleting one of them deletes no data.
//
// +kubebuilder:object:generate=true
// +groupName=localpath.io
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// NodeIDLabel is the topology label. On a Node it holds the node's id, and on our objects it routes them to that node.
const NodeIDLabel = "topology.localpath.io/node"

// Protocol numbers what the controller and the nodes expect of one another. A release raises it when a node of the
// release before would misread new work, or do only part of it.
const Protocol = 1

// AddToScheme registers the kinds of localpath.io/v1.
func AddToScheme(scheme *runtime.Scheme) error {
	version := schema.GroupVersion{Group: "localpath.io", Version: "v1"}
	scheme.AddKnownTypes(version,
		&LocalPathVolume{}, &LocalPathVolumeList{},
		&LocalPathSnapshot{}, &LocalPathSnapshotList{},
		&LocalPathNode{}, &LocalPathNodeList{},
		&LocalPathReplacement{}, &LocalPathReplacementList{},
		&LocalPathEvacuation{}, &LocalPathEvacuationList{},
		&LocalPathRelease{}, &LocalPathReleaseList{},
		&LocalPathRollback{}, &LocalPathRollbackList{},
		&LocalPathMove{}, &LocalPathMoveList{},
		&LocalPathReplica{}, &LocalPathReplicaList{},
		&LocalPathSchedule{}, &LocalPathScheduleList{},
		&LocalPathQuery{}, &LocalPathQueryList{},
		&LocalPathRequest{}, &LocalPathRequestList{},
		&LocalPathStoreTask{}, &LocalPathStoreTaskList{})
	metav1.AddToGroupVersion(scheme, version)
	return nil
}
