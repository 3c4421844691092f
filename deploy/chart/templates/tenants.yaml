{{- /* The values of an earlier release, which --reuse-values brings along, have no such key. */}}
{{- if ne (toString .Values.tenantRoles) "false" }}
# Kubernetes adds these to its own roles: view is part of edit, and edit of admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: localpath-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  # A query changes nothing. The controller answers it about its own namespace, and deletes it.
  - {apiGroups: [localpath.io], resources: [localpathqueries], verbs: [create, get]}
  - {apiGroups: [localpath.io], resources: [localpathrequests], verbs: [get, list, watch]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshots], verbs: [get, list, watch]}
  - {apiGroups: [groupsnapshot.storage.k8s.io], resources: [volumegroupsnapshots], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: localpath-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
  - {apiGroups: [localpath.io], resources: [localpathrequests], verbs: [create, delete]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshots], verbs: [create, update, patch, delete]}
{{- end }}
