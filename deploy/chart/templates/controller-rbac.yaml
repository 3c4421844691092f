apiVersion: v1
kind: ServiceAccount
metadata:
  name: localpath-controller
  namespace: {{ .Values.namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: localpath-controller
rules:
  - {apiGroups: [localpath.io], resources: [localpathvolumes, localpathsnapshots, localpathreplicas, localpathstoretasks], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [localpath.io], resources: [localpathreplacements], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [localpath.io], resources: [localpathevacuations, localpathreleases, localpathqueries, localpathrequests], verbs: [get, list, watch, delete]}
  # For a drain.
  - {apiGroups: [localpath.io], resources: [localpathevacuations], verbs: [create]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], resourceNames: [localpath-drains], verbs: [get, patch]}
  # The writes are for the schedules of the chart's values.
  - {apiGroups: [localpath.io], resources: [localpathschedules], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [localpath.io], resources: [localpathschedules/status, localpathqueries/status, localpathrequests/status], verbs: [patch]}
  - {apiGroups: [localpath.io], resources: [localpathmoves, localpathrollbacks], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [localpath.io], resources: [localpathreplacements/status, localpathrollbacks/status, localpathmoves/status], verbs: [patch]}
  - {apiGroups: [localpath.io], resources: [localpathevacuations/status, localpathreleases/status], verbs: [patch]}
  - {apiGroups: [localpath.io], resources: [localpathnodes], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, patch, delete]}
  # Create and delete are for replacing the claim of a lost volume.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims/status], verbs: [patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  # Delete is for a replacement that asks for its pods to be restarted.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
  # For a move, and a rollback that asks the same.
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  # List is for a tenant's doctor.
  - {apiGroups: [""], resources: [events], verbs: [list, create, patch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csidrivers], verbs: [get, list, watch]}
  # To notice when the VolumeSnapshot API is installed.
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshotclasses], verbs: [list, watch, create]}
  # A rollback keeps the present data in a snapshot, and --keep prunes.
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshots], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshotcontents], verbs: [get, list, watch, create, patch, delete]}
  # To keep the backups of a namespace that is being deleted, to tell one from a namesake, and for a schedule's namespaceSelector.
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshotcontents/status], verbs: [patch]}
  - {apiGroups: [groupsnapshot.storage.k8s.io], resources: [volumegroupsnapshots], verbs: [list]}
  - {apiGroups: [groupsnapshot.storage.k8s.io], resources: [volumegroupsnapshotclasses], verbs: [list, watch, create]}
  - {apiGroups: [groupsnapshot.storage.k8s.io], resources: [volumegroupsnapshotcontents], verbs: [get, list, watch, patch]}
  - {apiGroups: [groupsnapshot.storage.k8s.io], resources: [volumegroupsnapshotcontents/status], verbs: [patch]}
  # To see whether the driver still runs on a node that is evacuated.
  - {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [list]}
  # To see which pods a move takes down, and whether they may go.
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get, list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  # To see whether rancher's own provisioner runs.
  - {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
---
{{ include "localpath.binding" (list .Values.namespace "localpath-controller" "ClusterRole") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: localpath-controller
  namespace: {{ .Values.namespace }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  - {apiGroups: [storage.k8s.io], resources: [csistoragecapacities], verbs: [list, watch, create, patch, delete]}
  # The writes are for the journals of replacements.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]}
  # To see which Secrets are backup stores, and to let the nodes read those. Nobody can grant a right that they lack.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles], resourceNames: [localpath-stores], verbs: [list, watch, patch]}
  # For the guard pods, which hold a drain, and for the webhook's certificate.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [watch, create, delete]}
  - {apiGroups: [apps], resources: [deployments], resourceNames: [localpath-controller], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [localpath-drains], verbs: [patch]}
---
{{ include "localpath.binding" (list .Values.namespace "localpath-controller" "Role") }}
