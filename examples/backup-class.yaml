# Snapshots of this class are backups. The store is the Secret "offsite" in localpath-system: see docs/backups.md.
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: offsite
driver: csi.localpath.io
# Deleting a VolumeSnapshot by name deletes its backup. Deleting its namespace does not.
deletionPolicy: Delete
parameters:
  store: offsite
