# Snapshots the claim of pod.yaml, and restores it. This needs the VolumeSnapshot CRDs and the snapshot-controller.
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: localpath
driver: csi.localpath.io
deletionPolicy: Delete
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata:
  name: notes
spec:
  volumeSnapshotClassName: localpath
  source: {persistentVolumeClaimName: notes}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: notes-restored
spec:
  storageClassName: localpath
  accessModes: [ReadWriteOnce]
  dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: notes}
  resources:
    requests: {storage: 256Mi}
