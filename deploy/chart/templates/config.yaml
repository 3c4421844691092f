{{- if or .Values.pools .Values.nodes }}
{{- $roots := (include "localpath.roots" . | fromJson).all }}
{{- $rules := include "localpath.rules" . | fromJsonArray }}
{{- include "localpath.checkPools" (list $roots .Values.pools) }}
{{- range $rules }}
  {{- include "localpath.checkPools" (list $roots .pools) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: localpath-config
  namespace: {{ .Values.namespace }}
  annotations:
    # An upgrade that forgets these values would delete it, and take pools offline.
    helm.sh/resource-policy: keep
data:
  config.yaml: |
    {{- with .Values.pools }}
    pools:
      {{- toYaml . | nindent 6 }}
    {{- end }}
    {{- with $rules }}
    nodes:
      {{- toYaml . | nindent 6 }}
    {{- end }}
{{- end }}
