{{- if and $.Values.transfers.enabled $.Values.transfers.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: localpath-node
  namespace: {{ .Values.namespace }}
spec:
  podSelector:
    matchLabels:
      {{- include "localpath.labels" "node" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # Volumes' data comes only from other node pods.
    - ports: [{port: {{ $.Values.transfers.port }}, protocol: TCP}]
      from:
        - podSelector:
            matchLabels:
              {{- include "localpath.labels" "node" | nindent 14 }}
    # Metrics and health.
    - ports: [{port: 9808, protocol: TCP}]
{{- end }}
