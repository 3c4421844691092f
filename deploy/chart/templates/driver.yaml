apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: csi.localpath.io
spec:
  attachRequired: false
  podInfoOnMount: true
  volumeLifecycleModes: [Persistent, Ephemeral]
  fsGroupPolicy: File
  seLinuxMount: false
  storageCapacity: {{ .Values.capacityTracking }}
