# Snapshots of this class are backups. The store is the Secret "offsite" in localpath-system: see docs/backups.md.
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: offsite
driver: csi.localpath.io
# With Retain, a backup outlives its VolumeSnapshot and its namespace, and --keep frees no room.
deletionPolicy: Delete
parameters:
  store: offsite
