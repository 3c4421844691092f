apiVersion: v1
kind: ServiceAccount
metadata:
  name: localpath-node
  namespace: {{ .Values.namespace }}
  {{- with .Values.node.serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: localpath-node
rules:
  - {apiGroups: [localpath.io], resources: [localpathvolumes, localpathsnapshots, localpathreplicas, localpathstoretasks], verbs: [list, watch]}
  - {apiGroups: [localpath.io], resources: [localpathnodes], verbs: [get, list, watch, create]}
  - {apiGroups: [localpath.io], resources: [localpathvolumes/status, localpathsnapshots/status, localpathnodes/status, localpathreplicas/status, localpathstoretasks/status], verbs: [patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  # To expand a subPathExpr.
  - {apiGroups: [""], resources: [pods, persistentvolumes], verbs: [get]}
  # To keep a pause shorter than the pods' probes allow.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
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
---
# The controller writes the rules, which name the Secrets that are backup stores.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: localpath-stores
  namespace: {{ .Values.namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: localpath-stores
  namespace: {{ .Values.namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: localpath-stores}
subjects:
  - {kind: ServiceAccount, name: localpath-node, namespace: {{ .Values.namespace }}}
