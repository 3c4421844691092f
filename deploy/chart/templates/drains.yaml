# The controller writes the webhook's certificate here.
apiVersion: v1
kind: Secret
metadata:
  name: localpath-drains
  namespace: {{ .Values.namespace }}
---
apiVersion: v1
kind: Service
metadata:
  name: localpath-drains
  namespace: {{ .Values.namespace }}
spec:
  selector:
    {{- include "localpath.labels" "controller" | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: 9443}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: localpath-drains
webhooks:
  - name: drains.localpath.io
    admissionReviewVersions: [v1]
    # Without the webhook a pod is down while its data moves, but the guard pod still holds the drain.
    failurePolicy: Ignore
    timeoutSeconds: 3
    sideEffects: NoneOnDryRun
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}
    clientConfig:
      service: {namespace: {{ .Values.namespace }}, name: localpath-drains, path: /evictions}
  # This refuses nothing. It sees that a node has its guard pod before a drain lists its pods.
  - name: cordons.localpath.io
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    timeoutSeconds: 3
    sideEffects: NoneOnDryRun
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
    matchConditions:
      - {name: cordon, expression: "has(object.spec.unschedulable) && !has(oldObject.spec.unschedulable)"}
    clientConfig:
      service: {namespace: {{ .Values.namespace }}, name: localpath-drains, path: /cordons}
