apiVersion: v1
kind: ServiceAccount
metadata:
  name: localpath-node
  namespace: {{ .Values.namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: localpath-node
rules:
  - {apiGroups: [localpath.io], resources: [localpathvolumes, localpathsnapshots, localpathtransfers], verbs: [list, watch]}
  - {apiGroups: [localpath.io], resources: [localpathnodes], verbs: [get, list, watch, create]}
  - {apiGroups: [localpath.io], resources: [localpathvolumes/status, localpathsnapshots/status, localpathnodes/status, localpathtransfers/status], verbs: [patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  # To expand a subPathExpr.
  - {apiGroups: [""], resources: [pods, persistentvolumes], verbs: [get]}
---
{{ include "localpath.binding" (list .Values.namespace "localpath-node" "ClusterRole") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: localpath-node
  namespace: {{ .Values.namespace }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
---
{{ include "localpath.binding" (list .Values.namespace "localpath-node" "Role") }}
