# The chart makes this namespace, with the Pod Security labels that the node pods need,
# unless it is the release's own.
namespace: localpath-system

image:
  repository: localhost/localpath
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Empty means the one that is installed, or else /var/lib/kubelet.
# k0s: /var/lib/k0s/kubelet. MicroK8s: /var/snap/microk8s/common/var/lib/kubelet.
kubeletDir: ""

# The host directories that the node pods mount. Every pool must lie beneath one.
poolRoots:
  - /var/lib/localpath
  - /mnt
# An upgrade keeps every root that is installed, but for those listed here.
dropPoolRoots: []

# The pools of every node, and those of particular nodes. See docs/pools.md.
# A rule under nodes replaces the default pools, unless it has keepDefaultPools: true.
# With neither, the chart leaves the ConfigMap localpath-config as it is.
pools: {}
nodes: []

classes:
  localpath: {}
  localpath-strict:
    parameters:
      sizeLimit: required
  # Keeps a standby on a second node, which takes over by itself. See docs/standby.md.
  localpath-standby:
    parameters:
      standby: "true"
      nodeLoss: failover

# The controller makes a VolumeSnapshotClass of this name, with atomic: required, once its CRD is installed. Empty makes none.
snapshotClass: localpath-atomic

# The controller makes a LocalPathSchedule of each name, with this spec. See docs/schedules.md.
#   nightly: {schedule: "0 3 * * *", class: offsite, keep: {daily: 7, weekly: 4}}
schedules: {}

# Let Kubernetes' roles view, edit and admin look after their namespace's data. See docs/tenants.md.
tenantRoles: true

# Moves, and restores and clones on another node than their source. See docs/moves.md.
transfers:
  enabled: true
  # The one TCP port on which a node pod takes data from another.
  port: 9809
  # The most that a node sends in a second, such as 100Mi. 0 is no limit.
  rate: "0"
  # Let only node pods reach that port.
  networkPolicy: true

# Publish each node's room to the scheduler.
capacityTracking: true
# Keep a node's token to that node's objects. It is left out unless Kubernetes is known to be 1.30 or later.
admissionPolicy: true

node:
  # The most that inline volumes may hold on one node. 0 turns them off.
  inlineLimit: "0"
  # The longest that a volume's writers are paused for a copy, unless their probes allow less.
  freezeLimit: 5s
  # Have copies read only what was written, where the kernel allows. It uses BPF, and only while a copy runs.
  trackWrites: true
  # For a web identity, with which backups reach S3 without keys.
  serviceAccountAnnotations: {}
  # Empty for none.
  priorityClassName: system-node-critical
  nodeSelector: {}
  tolerations:
    - operator: Exists
  resources:
    # A paused pod waits for the driver, which gets a busy node's processors in proportion to this.
    requests: {cpu: 500m, memory: 128Mi}

controller:
  # One works, and the other takes over if that one's node dies.
  replicas: 2
  priorityClassName: system-cluster-critical
  # How a PV names a node whose hostname label differs from its name. See docs/placement.md.
  hostnameAffinity: auto
  # Annotate nodes that hold data, so that cluster-autoscaler and Karpenter keep them.
  guardScaleDown: true
  # What becomes of a drained node's data: move, stay, or auto, which moves it if the node is to be deleted. See docs/drains.md.
  onDrain: auto
  # The room that cluster-autoscaler expects of a new node. 0 means that of the largest node.
  templateCapacity: "0"
  # Let the controller replace lost claims unasked, as nodeLoss: recreate and restore say.
  recreateLostClaims: false
  nodeSelector: {}
  tolerations:
    - {key: CriticalAddonsOnly, operator: Exists}
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
    # Deleting volumes is how a full disk is freed.
    - {key: node.kubernetes.io/disk-pressure, operator: Exists, effect: NoSchedule}
    # Without these, a replica on a dead node is replaced only after 300 seconds.
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
    - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
  resources:
    requests: {cpu: 10m, memory: 64Mi}

# Serve the classes of rancher's local-path-provisioner. See docs/switch.md.
rancher:
  # Set enabled to true or false. With neither, an upgrade keeps what is installed.
  provisioner: rancher.io/local-path

# See docs/windows.md.
windows:
  enabled: false
  repository: localhost/localpath-windows
  kubeletDir: 'C:\var\lib\kubelet'

# A ServiceMonitor and alert rules for the Prometheus operator, and a dashboard for Grafana's sidecar.
serviceMonitor:
  enabled: false
  labels: {}
