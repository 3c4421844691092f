apiVersion: v2
name: localpath
description: Kubernetes volumes on a node's own disks
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
