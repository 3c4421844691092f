# Backs up every claim each night, to the store of backup-class.yaml. The backups are read back on Sundays.
apiVersion: localpath.io/v1
kind: LocalPathSchedule
metadata:
  name: nightly
spec:
  schedule: "0 3 * * *"
  timeZone: Europe/Berlin
  class: offsite
  keep: {daily: 7, weekly: 4}
