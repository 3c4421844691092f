# Copies the claim of pod.yaml. The copy lies on the same node, and so will any pod that uses it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: notes-clone
spec:
  storageClassName: localpath
  accessModes: [ReadWriteOnce]
  dataSource: {kind: PersistentVolumeClaim, name: notes}
  resources:
    requests: {storage: 128Mi}
