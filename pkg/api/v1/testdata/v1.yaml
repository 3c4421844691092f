# Every release must read these objects whole, and its CRDs must accept them. Never edit them: add a sample beside them.
apiVersion: localpath.io/v1
kind: LocalPathVolume
metadata: {name: sample, labels: {topology.localpath.io/node: sample}}
spec:
  handle: sample
  nodeName: n1
  stage: Bound
  poolUUID: 0b9c3f0e-7d52-4a61-8f4e-2c1d5e6f7a80
  order: {action: Delete, incarnation: aaaaaaaa, keepFor: 1h0m0s}
  claim: {namespace: shop, name: data, uid: u1}
  size: 2Gi
  orphaned: true
  request:
    {pools: [a], sizeLimit: required, fsType: xfs, block: true, uid: 1, gid: 2, mode: 511, sourceVolume: v, sourceSnapshot: s,
     path: shop/data, reuse: IfThere, undelete: eeeeeeee, companions: [other],
     recipe: {class: localpath, subPath: a, subPathExpr: $(B), pathRules: windows}}
status:
  {phase: Ready, reason: OverSize, message: text, progress: 50, incarnation: aaaaaaaa, pool: a, poolUUID: u, path: /mnt/a/v, form: image,
   size: 1Gi, atomic: true, enforced: false, used: 3Mi, recipe: {class: localpath}, growing: true, growthProblem: text}
---
apiVersion: localpath.io/v1
kind: LocalPathSnapshot
metadata: {name: sample, labels: {topology.localpath.io/node: sample}}
spec: {handle: sample, nodeName: n1, stage: Requested, sourceVolume: v, requireAtomic: true}
status: {phase: Ready, size: 1Gi, taken: "2026-12-25T04:00:00Z"}
---
apiVersion: localpath.io/v1
kind: LocalPathNode
metadata: {name: sample}
spec: {nodeName: n1, goneSince: "2026-12-25T04:00:00Z", acceptedOutages: [o]}
status:
  applicants: [{nodeName: n1, since: "2026-12-25T04:00:00.000001Z"}]
  os: linux
  summary: text
  configError: text
  pools:
    - {name: a, path: /mnt/a, uuid: u, held: true, offline: text, outage: o, disk: "8:1", schedulable: true, quota: true, reflinks: true,
       total: 5, capacity: 4, promised: 3, reservable: 2, free: 1}
  strays:
    - {handle: v, incarnation: aaaaaaaa, claim: {namespace: shop, name: data}, pool: a, path: /mnt/a/v, size: 1, keptUntil: "2026-12-25T04:00:00Z"}
