{{- range $name, $class := .Values.classes }}
{{- if ne (toString $class.enabled) "false" }}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{ $name }}
  {{- if $class.default }}
  annotations:
    storageclass.kubernetes.io/is-default-class: "true"
  {{- end }}
provisioner: csi.localpath.io
volumeBindingMode: {{ $class.volumeBindingMode | default "WaitForFirstConsumer" }}
reclaimPolicy: {{ $class.reclaimPolicy | default "Delete" }}
allowVolumeExpansion: true
{{- with pick $class "parameters" "mountOptions" "allowedTopologies" }}
{{ toYaml . }}
{{- end }}
{{- end }}
{{- end }}
