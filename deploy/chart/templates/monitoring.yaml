{{- if .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: localpath-metrics
  namespace: {{ .Values.namespace }}
  labels:
    {{- include "localpath.labels" "metrics" | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: localpath}
  ports:
    - {name: http, port: 9808, targetPort: http}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: localpath
  namespace: {{ .Values.namespace }}
  labels:
    {{- merge (dict "app.kubernetes.io/name" "localpath") .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "localpath.labels" "metrics" | nindent 6 }}
  endpoints:
    - port: http
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: localpath
  namespace: {{ .Values.namespace }}
  labels:
    {{- merge (dict "app.kubernetes.io/name" "localpath") .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: localpath-dashboard
  namespace: {{ .Values.namespace }}
  labels: {grafana_dashboard: "1"}
data:
  localpath.json: {{ .Files.Get "files/dashboard.yaml" | fromYaml | toJson | quote }}
{{- end }}
