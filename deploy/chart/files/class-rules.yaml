# What the chart checks of a class before it is made, since a class cannot be edited afterwards.
# A test in pkg/internal/storage/volume holds this to what the driver accepts.
parameters:
  pool: {pattern: '^[-A-Za-z0-9_.,\s]*$', use: pool names with commas between them}
  sizeLimit: {pattern: '(?i)^(preferred|required|none)$', use: 'preferred, required or none'}
  fsType: &fsType {pattern: '(?i)^(ext4|xfs)$', use: ext4 or xfs}
  csi.storage.k8s.io/fstype: *fsType
  uid: &id {pattern: '^(0o)?[0-9]+$', use: a number in quotes}
  gid: *id
  mode: {pattern: '^(0o)?0*[0-7]{1,4}$', use: 'octal mode bits in quotes, such as "0770"'}
  pathPattern: &any {pattern: ''}
  reuseExisting: &bool {pattern: '(?i)^(true|false|yes|no|on|off)$', use: true or false in quotes}
  readWriteMany: *bool
  subPath: *any
  subPathExpr: *any
  pathRules: {pattern: '(?i)^(native|windows)$', use: native or windows}
  nodeLoss: {pattern: '(?i)^(keep|recreate|restore|failover)$', use: 'keep, recreate, restore or failover'}
  nodeLossGrace: &duration
    pattern: '^(0|[0-9]+d|\+?(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|ms|s|m|h))+)$'
    use: a duration such as 90s, 10m, 12h or 7d
  keepDeleted: *duration
  standby: *bool
  failoverLag: *duration
mountOptions: [defaults, rw, ro, noatime, nodiratime, relatime, strictatime, nosuid, nodev, noexec, exec]
