package kube

import api "github.com/localpath-csi/localpath/pkg/api/v1"

// TransferName returns the name of the object for one end of a transfer.
func TransferName(id string, end api.TransferEnd) string { return id + "-" + string(end) }

// AnswerOf returns what a node has reported of a transfer's present spec. It is empty if there is no such object or report.
func AnswerOf(object *api.LocalPathTransfer) api.TransferStatus {
	if object == nil || object.Status.ObservedGeneration != object.Generation {
		return api.TransferStatus{}
	}
	return object.Status
}
