{{- define "localpath.labels" -}}
app.kubernetes.io/name: localpath
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "localpath.tag" -}}
{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "localpath.probes" -}}
ports:
  - {name: http, containerPort: 9808}
livenessProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 20
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 2
  timeoutSeconds: 5
{{- end }}

{{- define "localpath.nodeName" -}}
env:
  - name: NODE_NAME
    valueFrom:
      fieldRef: {fieldPath: spec.nodeName}
{{- end }}

{{/* Takes the root context, the component's values and an OS. */}}
{{- define "localpath.placement" -}}
{{- $values := index . 1 -}}
nodeSelector:
  {{- merge (dict "kubernetes.io/os" (index . 2)) $values.nodeSelector | toYaml | nindent 2 }}
tolerations:
  {{- toYaml $values.tolerations | nindent 2 }}
{{- with (index . 0).Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes the namespace, the account, and Role or ClusterRole. */}}
{{- define "localpath.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 2 }}Binding
metadata:
  name: {{ index . 1 }}
  {{- if eq (index . 2) "Role" }}
  namespace: {{ index . 0 }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 2 }}, name: {{ index . 1 }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ index . 0 }}, name: {{ index . 1 }}}
{{- end }}

{{- define "localpath.nodeAnnotations" -}}
annotations:
  # While a node is drained, its pods need the driver to unmount their volumes.
  cluster-autoscaler.kubernetes.io/enable-ds-eviction: "false"
{{- end }}

{{/*
Gives "yes", "no" or "unknown": whether the cluster has admission policies. With neither a cluster nor --kube-version,
Helm claims the version of Kubernetes that it was built with, so that one alone proves nothing.
*/}}
{{- define "localpath.hasPolicies" -}}
{{- $helm := .Capabilities.HelmVersion | toJson | fromJson }}
{{- /* Helm 3 does not tell that version, but its own is 15 minor releases behind it. */}}
{{- $builtWith := $helm.kube_client_version | default (printf "v1.%d" (add (semver $helm.version).Minor 15)) }}
{{- $version := .Capabilities.KubeVersion.Version }}
{{- if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" -}}
yes
{{- else if semverCompare "<1.30.0-0" $version -}}
no
{{- else if eq $version (printf "%s.0" $builtWith) -}}
unknown
{{- else -}}
yes
{{- end }}
{{- end }}
