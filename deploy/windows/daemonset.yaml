# Generated from deploy/chart by make generate. Do not edit.
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: localpath-node-windows
  namespace: localpath-system
  labels:
    app.kubernetes.io/name: localpath
    app.kubernetes.io/component: node-windows
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: localpath
      app.kubernetes.io/component: node-windows
  template:
    metadata:
      labels:
        app.kubernetes.io/name: localpath
        app.kubernetes.io/component: node-windows
      annotations:
        # While a node is drained, its pods need the driver to unmount their volumes.
        cluster-autoscaler.kubernetes.io/enable-ds-eviction: "false"
    spec:
      os: {name: windows}
      serviceAccountName: localpath-node
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: windows
      tolerations:
        - operator: Exists
      # A HostProcess pod sees the host's own paths, so it mounts nothing. It needs containerd 1.7.
      hostNetwork: true
      securityContext:
        windowsOptions: {hostProcess: true, runAsUserName: 'NT AUTHORITY\SYSTEM'}
      containers:
        - name: localpath
          image: localhost/localpath-windows:0.1.0
          imagePullPolicy: IfNotPresent
          command: [localpath.exe]
          args:
            - node
            - --node-name=$(NODE_NAME)
            - --namespace=localpath-system
            - --http-address=:9808
            - '--kubelet-dir=C:\var\lib\kubelet'
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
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
          resources:
            requests:
              cpu: 500m
              memory: 128Mi
