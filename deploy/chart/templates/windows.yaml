{{- if .Values.windows.enabled }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: localpath-node-windows
  namespace: {{ .Values.namespace }}
  labels:
    {{- include "localpath.labels" "node-windows" | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "localpath.labels" "node-windows" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "localpath.labels" "node-windows" | nindent 8 }}
      {{- include "localpath.nodeAnnotations" . | nindent 6 }}
    spec:
      os: {name: windows}
      serviceAccountName: localpath-node
      priorityClassName: {{ .Values.node.priorityClassName | default (quote "") }}
      {{- include "localpath.placement" (list . .Values.node "windows") | nindent 6 }}
      # A HostProcess pod sees the host's own paths, so it mounts nothing. It needs containerd 1.7.
      hostNetwork: true
      securityContext:
        windowsOptions: {hostProcess: true, runAsUserName: 'NT AUTHORITY\SYSTEM'}
      containers:
        - name: localpath
          image: {{ .Values.windows.repository }}:{{ include "localpath.tag" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [localpath.exe]
          args:
            - node
            - --node-name=$(NODE_NAME)
            - --namespace={{ .Values.namespace }}
            - --http-address=:9808
            - '--kubelet-dir={{ .Values.windows.kubeletDir }}'
          {{- include "localpath.nodeName" . | nindent 10 }}
          {{- include "localpath.probes" . | nindent 10 }}
          resources:
            {{- toYaml .Values.node.resources | nindent 12 }}
{{- end }}
