{{- $roots := include "localpath.roots" . | fromJson }}
{{- $kubeletDir := include "localpath.kubeletDir" . }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: localpath-node
  namespace: {{ .Values.namespace }}
  labels:
    {{- include "localpath.labels" "node" | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "localpath.labels" "node" | nindent 6 }}
  updateStrategy:
    # No surge: kubelet refuses a second socket for one driver. Running pods do not need the driver.
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels:
        {{- include "localpath.labels" "node" | nindent 8 }}
      {{- include "localpath.nodeAnnotations" . | nindent 6 }}
    spec:
      serviceAccountName: localpath-node
      priorityClassName: {{ .Values.node.priorityClassName | default (quote "") }}
      {{- include "localpath.placement" (list . .Values.node "linux") | nindent 6 }}
      # The process that ends a pause must outlive this container, and would die with its PID namespace.
      hostPID: true
      containers:
        - name: localpath
          image: {{ .Values.image.repository }}:{{ include "localpath.tag" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - node
            - --node-name=$(NODE_NAME)
            - --namespace={{ .Values.namespace }}
            - --http-address=:9808
            - --kubelet-dir={{ $kubeletDir }}
            - --inline-limit={{ .Values.node.inlineLimit }}
            - --freeze-limit={{ .Values.node.freezeLimit }}
            - --cgroup-root=/host/cgroup
            {{- if eq (toString .Values.node.trackWrites) "false" }}
            - --track-writes=false
            {{- end }}
            {{- if $.Values.transfers.enabled }}
            - --transfer-ip=$(POD_IP)
            - --transfer-port={{ $.Values.transfers.port }}
            - --transfer-rate={{ $.Values.transfers.rate }}
            {{- end }}
            {{- range $roots.flags }}
            - --pool-root={{ . }}
            {{- end }}
          {{- include "localpath.nodeName" . | nindent 10 }}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            {{- range $roots.variables }}
            - {name: {{ include "localpath.rootVariable" . }}, value: {{ quote . }}}
            {{- end }}
          {{- include "localpath.probes" . | nindent 10 }}
          resources:
            {{- toYaml .Values.node.resources | nindent 12 }}
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: kubelet, mountPath: {{ $kubeletDir }}, mountPropagation: Bidirectional}
            # Loop devices that are made later appear only in the host's /dev.
            - {name: dev, mountPath: /dev}
            # To pause a pod for the last pass of a snapshot.
            - {name: cgroup, mountPath: /host/cgroup}
            {{- range $roots.all }}
            - {name: {{ include "localpath.rootVolume" . }}, mountPath: {{ quote . }}, mountPropagation: HostToContainer}
            {{- end }}
      volumes:
        - {name: kubelet, hostPath: {path: {{ $kubeletDir }}, type: Directory}}
        - {name: dev, hostPath: {path: /dev, type: Directory}}
        - {name: cgroup, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        {{- range $roots.all }}
        - {name: {{ include "localpath.rootVolume" . }}, hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}}
        {{- end }}
