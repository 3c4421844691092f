apiVersion: apps/v1
kind: Deployment
metadata:
  name: localpath-controller
  namespace: {{ .Values.namespace }}
  labels:
    {{- include "localpath.labels" "controller" | nindent 4 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels:
      {{- include "localpath.labels" "controller" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "localpath.labels" "controller" | nindent 8 }}
    spec:
      serviceAccountName: localpath-controller
      priorityClassName: {{ .Values.controller.priorityClassName | default (quote "") }}
      # A standby on another node takes over a dead node's lease long before Kubernetes notices that the node is dead.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "localpath.labels" "controller" | nindent 14 }}
      {{- include "localpath.placement" (list . .Values.controller "linux") | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: localpath
          image: {{ .Values.image.repository }}:{{ include "localpath.tag" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - controller
            - --namespace={{ .Values.namespace }}
            - --http-address=:9808
            - --hostname-affinity={{ .Values.controller.hostnameAffinity }}
            - --guard-scale-down={{ .Values.controller.guardScaleDown }}
            - --webhook-port=9443
            {{- with .Values.controller.onDrain }}
            - --on-drain={{ . }}
            {{- end }}
            - --template-capacity={{ .Values.controller.templateCapacity }}
            {{- if ne (.Values.snapshotClass | default "") "localpath-atomic" }}
            - --snapshot-class={{ .Values.snapshotClass }}
            {{- end }}
            {{- with .Values.schedules }}
            - {{ printf "--schedules=%s" (toJson .) | quote }}
            {{- end }}
            {{- if .Values.controller.recreateLostClaims }}
            - --recreate-lost-claims
            {{- end }}
            {{- with include "localpath.rancherProvisioner" . }}
            - --rancher-provisioner={{ . }}
            {{- end }}
          {{- include "localpath.probes" . | nindent 10 }}
          resources:
            {{- toYaml .Values.controller.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
