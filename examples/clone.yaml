# Copies the claim of pod.yaml. The copy is made on the node that its first pod gets.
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
