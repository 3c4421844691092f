{{- if or .Values.pools .Values.nodes }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: localpath-config
  namespace: {{ .Values.namespace }}
data:
  config.yaml: |
    {{- with .Values.pools }}
    pools:
      {{- toYaml . | nindent 6 }}
    {{- end }}
    {{- with .Values.nodes }}
    nodes:
      {{- toYaml . | nindent 6 }}
    {{- end }}
{{- end }}
