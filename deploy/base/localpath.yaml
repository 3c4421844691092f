# Generated from deploy/chart by make generate. Do not edit.
---
apiVersion: v1
kind: Namespace
metadata:
  name: localpath-system
  labels:
    # The node pods mount filesystems.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
  annotations:
    # The pools' configuration is kept here.
    helm.sh/resource-policy: keep
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: localpath-node
  namespace: localpath-system
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: localpath
      app.kubernetes.io/component: node
  policyTypes: [Ingress]
  ingress:
    # Volumes' data comes only from other node pods.
    - ports: [{port: 9809, protocol: TCP}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: localpath
              app.kubernetes.io/component: node
    # Metrics and health.
    - ports: [{port: 9808, protocol: TCP}]
---
# GKE admits pods of these priority classes only to a namespace that has a quota for them. This one limits nothing.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: localpath-critical-pods
  namespace: localpath-system
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: localpath-controller
  namespace: localpath-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: localpath-node
  namespace: localpath-system
---
# The controller writes the webhook's certificate here.
apiVersion: v1
kind: Secret
metadata:
  name: localpath-drains
  namespace: localpath-system
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: localpath
provisioner: csi.localpath.io
volumeBindingMode: WaitForFirstConsumer
reclaimPolicy: Delete
allowVolumeExpansion: true
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: localpath-standby
provisioner: csi.localpath.io
volumeBindingMode: WaitForFirstConsumer
reclaimPolicy: Delete
allowVolumeExpansion: true
parameters:
  nodeLoss: failover
  standby: "true"
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: localpath-strict
provisioner: csi.localpath.io
volumeBindingMode: WaitForFirstConsumer
reclaimPolicy: Delete
allowVolumeExpansion: true
parameters:
  sizeLimit: required
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: localpathevacuations.localpath.io
spec:
  group: localpath.io
  names:
    categories:
    - localpath
    kind: LocalPathEvacuation
    listKind: LocalPathEvacuationList
    plural: localpathevacuations
    shortNames:
    - lpe
    singular: localpathevacuation
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.node
      name: Node
      type: string
    - jsonPath: .spec.pool
      name: Pool
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          LocalPathEvacuation asks the controller to close a node or a pool to new volumes, and to move all that is there.
          Once it is deleted no further move begins. The node stays closed and cordoned until localpath evacuate --undo.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: EvacuationSpec is what is asked. A larger MaxDowntime also
              reaches the moves that are running.
            properties:
              evictUnowned:
                description: EvictUnowned lets the controller evict a pod that nothing
                  would make again.
                type: boolean
              forDrain:
                description: ForDrain is set on the evacuation that a drain begins.
                  It leaves the cordon to the drain, and leaves volumes that can be
                  rebuilt.
                type: boolean
              keepFor:
                description: KeepFor is how long the fenced copies are kept. The default
                  is an hour.
                pattern: ^([0-9]{1,5}(\.[0-9]+)?(ns|us|µs|ms|s|m|h)){1,3}$
                type: string
              maxDowntime:
                description: |-
                  MaxDowntime is the longest that the last pass may be expected to take. A move that would need longer keeps
                  copying, and leaves its pods alone. The default is a minute.
                pattern: ^([0-9]{1,5}(\.[0-9]+)?(ns|us|µs|ms|s|m|h)){1,3}$
                type: string
              node:
                description: Node is a Node's name, or its id.
                minLength: 1
                type: string
              parallel:
                default: 3
                description: Parallel is how many moves run at a time. Of a StatefulSet,
                  one does.
                format: int32
                minimum: 1
                type: integer
              pool:
                description: Pool is the one pool to empty. Without it the whole node
                  is emptied, and cordoned.
                type: string
            required:
            - node
            type: object
            x-kubernetes-validations:
            - message: 'the node and the pool cannot change: delete it and make another'
              rule: 'self.node == oldSelf.node && (has(self.pool) ? self.pool : '''')
                == (has(oldSelf.pool) ? oldSelf.pool : '''')'
          status:
            description: EvacuationStatus is the controller's plan, and how far that
              has come. Done means that the node or disk can be taken away.
            properties:
              conditions:
                description: Conditions has Ready, which is true once the phase is
                  Done.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              left:
                description: Left says what is still there at the end, and what to
                  do about it.
                items:
                  type: string
                type: array
              message:
                description: Message says what the work waits for, or how it ended.
                type: string
              moves:
                description: Moves are those of the present plan, and those of earlier
                  plans that did not end well.
                items:
                  description: EvacuationMove is one LocalPathMove that an evacuation
                    needs.
                  properties:
                    handles:
                      items:
                        type: string
                      type: array
                    message:
                      description: Message says how the move ended.
                      type: string
                    name:
                      description: Name is that of the LocalPathMove. UID is set once
                        that exists.
                      type: string
                    phase:
                      description: WorkPhase says how far a request, or one part of
                        it, has come.
                      type: string
                    serving:
                      description: Serving are the claims that had a Ready pod at
                        the start. The move is Done when each has one again.
                      items:
                        description: 'ObjectReference names one object for good: a
                          namesake has another UID.'
                        properties:
                          name:
                            type: string
                          namespace:
                            type: string
                          uid:
                            description: |-
                              UID is a type that holds unique ID values, including UUIDs.  Because we
                              don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                              intent and helps make sure that UIDs and names do not get conflated.
                            type: string
                        type: object
                      type: array
                    spec:
                      description: MoveSpec is what is asked. All that it names must
                        be on one node. Of a move that has begun, only MaxDowntime
                        can be changed.
                      properties:
                        awayFromPool:
                          description: AwayFromPool is a pool to leave. Unless Node
                            is set, another pool of the same node is tried before
                            another node.
                          type: string
                        claims:
                          description: Claims are of one namespace. To another node,
                            the other claims of their pods go with them.
                          items:
                            description: 'ObjectReference names one object for good:
                              a namesake has another UID.'
                            properties:
                              name:
                                type: string
                              namespace:
                                type: string
                              uid:
                                description: |-
                                  UID is a type that holds unique ID values, including UUIDs.  Because we
                                  don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                                  intent and helps make sure that UIDs and names do not get conflated.
                                type: string
                            type: object
                          maxItems: 100
                          type: array
                        evictUnowned:
                          description: EvictUnowned lets the controller evict a pod
                            that nothing would make again.
                          type: boolean
                        forDrain:
                          description: ForDrain evicts a pod only while its node is
                            being drained. At other times the move keeps its copy
                            up to date.
                          type: boolean
                        keepFor:
                          description: KeepFor is how long the fenced copies are kept.
                            The default is an hour.
                          pattern: ^([0-9]{1,5}(\.[0-9]+)?(ns|us|µs|ms|s|m|h)){1,3}$
                          type: string
                        leaveSnapshots:
                          description: LeaveSnapshots leaves the volumes' snapshots
                            where they are.
                          type: boolean
                        maxDowntime:
                          description: |-
                            MaxDowntime is the longest that the last pass may be expected to take. A move that would need longer keeps
                            copying, and leaves its pods alone. The default is a minute.
                          pattern: ^([0-9]{1,5}(\.[0-9]+)?(ns|us|µs|ms|s|m|h)){1,3}$
                          type: string
                        node:
                          description: Node is the destination's name. With neither
                            this nor Pool, the controller chooses another node.
                          type: string
                        pool:
                          description: Pool is the destination's pool. With no Node,
                            it is a pool of the same node.
                          type: string
                        snapshots:
                          description: Snapshots are the handles of snapshots to move
                            without their volume.
                          items:
                            type: string
                          maxItems: 100
                          type: array
                        volumes:
                          description: Volumes are the handles of volumes that have
                            no claim.
                          items:
                            type: string
                          maxItems: 100
                          type: array
                        waitForReplicas:
                          description: WaitForReplicas evicts a StatefulSet's pod
                            only while all of its other replicas are Ready.
                          type: boolean
                      type: object
                    statefulSets:
                      description: StatefulSets are those whose pods are evicted.
                      items:
                        description: 'ObjectReference names one object for good: a
                          namesake has another UID.'
                        properties:
                          name:
                            type: string
                          namespace:
                            type: string
                          uid:
                            description: |-
                              UID is a type that holds unique ID values, including UUIDs.  Because we
                              don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                              intent and helps make sure that UIDs and names do not get conflated.
                            type: string
                        type: object
                      type: array
                    subject:
                      description: Subject names the data for a person. Handles are
                        those of all the volumes and snapshots that go together.
                      type: string
                    uid:
                      description: |-
                        UID is a type that holds unique ID values, including UUIDs.  Because we
                        don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                        intent and helps make sure that UIDs and names do not get conflated.
                      type: string
                  required:
                  - handles
                  - name
                  - phase
                  - subject
                  type: object
                type: array
              nodeID:
                description: NodeID is the id that the node had at the start. A later
                  namesake is not evacuated.
                type: string
              phase:
                description: WorkPhase says how far a request, or one part of it,
                  has come.
                type: string
              since:
                description: Since is when the phase began. The controller deletes
                  the object an hour after its end.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: localpathmoves.localpath.io
spec:
  group: localpath.io
  names:
    categories:
    - localpath
    kind: LocalPathMove
    listKind: LocalPathMoveList
    plural: localpathmoves
    shortNames:
    - lpm
    singular: localpathmove
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.from.name
      name: From
      type: string
    - jsonPath: .status.to.name
      name: To
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          LocalPathMove asks the controller to move volumes to another node or pool, under their claims.
          Deleting it cancels the work, unless the move is committed: then it goes on without the object.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: MoveSpec is what is asked. All that it names must be on one
              node. Of a move that has begun, only MaxDowntime can be changed.
            properties:
              awayFromPool:
                description: AwayFromPool is a pool to leave. Unless Node is set,
                  another pool of the same node is tried before another node.
                type: string
              claims:
                description: Claims are of one namespace. To another node, the other
                  claims of their pods go with them.
                items:
                  description: 'ObjectReference names one object for good: a namesake
                    has another UID.'
                  properties:
                    name:
                      type: string
                    namespace:
                      type: string
                    uid:
                      description: |-
                        UID is a type that holds unique ID values, including UUIDs.  Because we
                        don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                        intent and helps make sure that UIDs and names do not get conflated.
                      type: string
                  type: object
                maxItems: 100
                type: array
              evictUnowned:
                description: EvictUnowned lets the controller evict a pod that nothing
                  would make again.
                type: boolean
              forDrain:
                description: ForDrain evicts a pod only while its node is being drained.
                  At other times the move keeps its copy up to date.
                type: boolean
              keepFor:
                description: KeepFor is how long the fenced copies are kept. The default
                  is an hour.
                pattern: ^([0-9]{1,5}(\.[0-9]+)?(ns|us|µs|ms|s|m|h)){1,3}$
                type: string
              leaveSnapshots:
                description: LeaveSnapshots leaves the volumes' snapshots where they
                  are.
                type: boolean
              maxDowntime:
                description: |-
                  MaxDowntime is the longest that the last pass may be expected to take. A move that would need longer keeps
                  copying, and leaves its pods alone. The default is a minute.
                pattern: ^([0-9]{1,5}(\.[0-9]+)?(ns|us|µs|ms|s|m|h)){1,3}$
                type: string
              node:
                description: Node is the destination's name. With neither this nor
                  Pool, the controller chooses another node.
                type: string
              pool:
                description: Pool is the destination's pool. With no Node, it is a
                  pool of the same node.
                type: string
              snapshots:
                description: Snapshots are the handles of snapshots to move without
                  their volume.
                items:
                  type: string
                maxItems: 100
                type: array
              volumes:
                description: Volumes are the handles of volumes that have no claim.
                items:
                  type: string
                maxItems: 100
                type: array
              waitForReplicas:
                description: WaitForReplicas evicts a StatefulSet's pod only while
                  all of its other replicas are Ready.
                type: boolean
            type: object
            x-kubernetes-validations:
            - message: 'claims cannot change: delete the request and make another'
              rule: 'has(self.claims) ? has(oldSelf.claims) && self.claims == oldSelf.claims
                : !has(oldSelf.claims)'
            - message: 'volumes cannot change: delete the request and make another'
              rule: 'has(self.volumes) ? has(oldSelf.volumes) && self.volumes == oldSelf.volumes
                : !has(oldSelf.volumes)'
            - message: 'snapshots cannot change: delete the request and make another'
              rule: 'has(self.snapshots) ? has(oldSelf.snapshots) && self.snapshots
                == oldSelf.snapshots : !has(oldSelf.snapshots)'
            - message: 'node cannot change: delete the request and make another'
              rule: 'has(self.node) ? has(oldSelf.node) && self.node == oldSelf.node
                : !has(oldSelf.node)'
            - message: 'pool cannot change: delete the request and make another'
              rule: 'has(self.pool) ? has(oldSelf.pool) && self.pool == oldSelf.pool
                : !has(oldSelf.pool)'
          status:
            description: MoveStatus is the controller's plan, and how far that has
              come.
            properties:
              bytes:
                description: Bytes is how much of TotalBytes the first pass has copied.
                format: int64
                type: integer
              committed:
                description: Committed means that the source is told to fence its
                  copies. From then on it cannot be cancelled.
                type: boolean
              conditions:
                description: Conditions has Ready, which is true once the destination
                  serves.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              ended:
                description: Ended is when the phase became Done, Failed or Refused.
                  The controller deletes the object an hour later.
                format: date-time
                type: string
              from:
                description: MoveNode is a node as a PV names it.
                properties:
                  hostnameLabel:
                    type: string
                  id:
                    type: string
                  name:
                    type: string
                required:
                - id
                - name
                type: object
              members:
                items:
                  description: MoveMember is one volume or snapshot of a move.
                  properties:
                    claim:
                      description: 'ObjectReference names one object for good: a namesake
                        has another UID.'
                      properties:
                        name:
                          type: string
                        namespace:
                          type: string
                        uid:
                          description: |-
                            UID is a type that holds unique ID values, including UUIDs.  Because we
                            don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                            intent and helps make sure that UIDs and names do not get conflated.
                          type: string
                      type: object
                    epoch:
                      description: Epoch is that of the source.
                      format: int64
                      type: integer
                    from:
                      description: MovePool is a pool at one end of a move.
                      properties:
                        name:
                          type: string
                        uuid:
                          type: string
                      required:
                      - name
                      - uuid
                      type: object
                    handle:
                      type: string
                    incarnation:
                      type: string
                    pv:
                      type: string
                    snapshot:
                      type: boolean
                    standby:
                      description: Standby is set if the volume's standby is at the
                        destination, and so takes the place of a new copy.
                      properties:
                        group:
                          type: string
                        id:
                          type: string
                      required:
                      - group
                      - id
                      type: object
                    to:
                      description: MovePool is a pool at one end of a move.
                      properties:
                        name:
                          type: string
                        uuid:
                          type: string
                      required:
                      - name
                      - uuid
                      type: object
                  required:
                  - from
                  - handle
                  - incarnation
                  - to
                  type: object
                type: array
              message:
                description: Message says what the work waits for, or how it ended.
                type: string
              obstacle:
                description: Obstacle is why the pods may not be evicted, while that
                  is all that the move waits for.
                type: string
              phase:
                description: MovePhase says how far a move has come.
                type: string
              since:
                description: Since is when the phase began.
                format: date-time
                type: string
              statefulSets:
                description: StatefulSets are those whose pods are evicted. Of each,
                  one move at a time has a pod down.
                items:
                  description: 'ObjectReference names one object for good: a namesake
                    has another UID.'
                  properties:
                    name:
                      type: string
                    namespace:
                      type: string
                    uid:
                      description: |-
                        UID is a type that holds unique ID values, including UUIDs.  Because we
                        don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                        intent and helps make sure that UIDs and names do not get conflated.
                      type: string
                  type: object
                type: array
              to:
                description: MoveNode is a node as a PV names it.
                properties:
                  hostnameLabel:
                    type: string
                  id:
                    type: string
                  name:
                    type: string
                required:
                - id
                - name
                type: object
              totalBytes:
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: localpathnodes.localpath.io
spec:
  group: localpath.io
  names:
    categories:
    - localpath
    kind: LocalPathNode
    listKind: LocalPathNodeList
    plural: localpathnodes
    shortNames:
    - lpn
    singular: localpathnode
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .status.summary
      name: Pools
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: LocalPathNode is a set of disks with one id, which names it.
          The id outlives any Node's name.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: NodeSpec is what the controller and the admin have decided
              for an id.
            properties:
              acceptedFilesystems:
                description: AcceptedFilesystems are the filesystem changes in which
                  an admin has accepted a pool with its volumes.
                items:
                  type: string
                type: array
              acceptedOutages:
                description: AcceptedOutages are the pools' outages in which an admin
                  has given the disk up for lost.
                items:
                  type: string
                type: array
              closed:
                description: Closed keeps new volumes off the node, and ClosedPools
                  out of some of its pools. Evacuating sets them.
                type: boolean
              closedPools:
                items:
                  type: string
                type: array
              draining:
                description: Draining is set from the first eviction of a node that
                  is to go, until it is uncordoned. Its data is moved away meanwhile.
                type: boolean
              forgottenPools:
                description: ForgottenPools are the pools' removals in which an admin
                  has told the node to forget the pool.
                items:
                  type: string
                type: array
              goneSince:
                description: GoneSince is when that Node was first found deleted,
                  or taken by another machine. NotReady is not gone.
                format: date-time
                type: string
              nodeName:
                description: NodeName is the one Node that may serve this id.
                type: string
              purged:
                description: Purged are the incarnations of the deleted volumes that
                  an admin has told the node to keep no longer.
                items:
                  type: string
                type: array
            type: object
          status:
            description: NodeStatus is what the nodes that hold this id report.
            properties:
              applicants:
                description: Applicants are the Nodes that have found this id on their
                  disks. Each writes only its own entry.
                items:
                  description: Applicant is a Node's request to serve an id.
                  properties:
                    nodeName:
                      type: string
                    since:
                      description: Since is when it last asked. Of two ids that one
                        Node name has asked for, the later counts.
                      format: date-time
                      type: string
                  required:
                  - nodeName
                  - since
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - nodeName
                x-kubernetes-list-type: map
              conditions:
                description: Conditions has Ready, which is true if the node last
                  reported pools that are all online.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              configError:
                description: ConfigError says why the node still runs with an earlier
                  configuration.
                type: string
              configErrorIn:
                description: ConfigErrorIn is the name of the ConfigMap that ConfigError
                  is about.
                type: string
              failures:
                description: Failures is the background work that keeps failing.
                items:
                  description: Failure is background work in a pool that keeps failing.
                  properties:
                    bytes:
                      description: Bytes is the room that the failure keeps taken.
                      format: int64
                      type: integer
                    fix:
                      type: string
                    message:
                      description: Message is the last error, and Fix what to do about
                        it.
                      type: string
                    pool:
                      type: string
                    since:
                      format: date-time
                      type: string
                    work:
                      description: Work says what fails, in a few words.
                      type: string
                  required:
                  - message
                  - pool
                  - since
                  - work
                  type: object
                type: array
              filesystemChanges:
                description: FilesystemChanges are the pools that are found on another
                  filesystem, or have just been accepted on one.
                items:
                  description: FilesystemChange is what a node can see of a pool on
                    another filesystem, with no original to compare it to.
                  properties:
                    accepted:
                      description: Accepted means that the pool has come online there.
                        The figures are then those of that moment.
                      type: boolean
                    compared:
                      description: Compared counts those of them whose size could
                        be held against what is remembered of it.
                      format: int32
                      type: integer
                    doubts:
                      description: Doubts are the first of the things that are missing
                        or smaller than they were, and MoreDoubts counts the rest.
                      items:
                        type: string
                      type: array
                    found:
                      description: Found counts the volumes and snapshots whose record
                        and directory are there.
                      format: int32
                      type: integer
                    moreDoubts:
                      format: int32
                      type: integer
                    name:
                      description: Name names this spell. It ends when the filesystem
                        leaves or the driver restarts.
                      type: string
                    pool:
                      type: string
                  required:
                  - name
                  - pool
                  type: object
                type: array
              hasRestic:
                description: HasRestic means that the node can write and read backups.
                type: boolean
              inlineVolumes:
                description: InlineVolumes counts those that live and die with a pod.
                format: int32
                type: integer
              os:
                description: OS is linux or windows.
                type: string
              pools:
                items:
                  description: Pool is a directory on a node that holds volumes. Sizes
                    are in bytes.
                  properties:
                    available:
                      format: int64
                      type: integer
                    capacity:
                      description: Capacity is what the pool could promise if it held
                        nothing.
                      format: int64
                      type: integer
                    changes:
                      description: Changes says how a copy finds what a running pod
                        has written. It is empty until the tracker has been tried.
                      type: string
                    condition:
                      description: Condition is the pool's state, for programs.
                      type: string
                    contents:
                      description: Contents is reported only for a removed pool.
                      properties:
                        snapshots:
                          format: int32
                          type: integer
                        trash:
                          description: Trash is deleted data that is kept, or is not
                            yet removed.
                          format: int32
                          type: integer
                        volumes:
                          format: int32
                          type: integer
                      type: object
                    disk:
                      description: Disk is equal for pools that draw on the same room.
                      type: string
                    encrypted:
                      description: Encrypted means that all of the filesystem lies
                        on dm-crypt. No other kind of encryption is seen.
                      type: boolean
                    filesystem:
                      description: Filesystem is the identity of the one that the
                        pool was last served from.
                      type: string
                    free:
                      description: Free is what it can allocate now.
                      format: int64
                      type: integer
                    held:
                      description: Held means that the pool has held volumes, so it
                        never starts afresh by itself.
                      type: boolean
                    missedWrite:
                      description: MissedWrite means that the tracker has missed a
                        write on this node.
                      type: boolean
                    name:
                      type: string
                    offline:
                      description: Offline says why the pool cannot be used.
                      type: string
                    outage:
                      description: Outage names this spell of the pool's disk being
                        away. It ends when the disk is back or the driver restarts.
                      type: string
                    path:
                      type: string
                    promised:
                      description: Promised is what the pool has set aside.
                      format: int64
                      type: integer
                    quota:
                      description: Quota means that directories are held to their
                        size.
                      type: boolean
                    reflinks:
                      description: Reflinks means that copies share blocks.
                      type: boolean
                    removal:
                      description: Removal names this spell of being removed. It ends
                        when the pool is configured again or the driver restarts.
                      type: string
                    removed:
                      description: Removed means that the pool is no longer configured,
                        and is remembered only because it has held volumes.
                      type: boolean
                    reservable:
                      description: Reservable is what it can still promise.
                      format: int64
                      type: integer
                    schedulable:
                      type: boolean
                    total:
                      description: Total is the size of the filesystem.
                      format: int64
                      type: integer
                    used:
                      description: Used and Available are the filesystem's own figures,
                        as df shows them.
                      format: int64
                      type: integer
                    uuid:
                      description: UUID is that of the pool's marker.
                      type: string
                    whyScanned:
                      description: WhyScanned says why the tracker is not used.
                      type: string
                  required:
                  - name
                  - path
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              protocol:
                description: Protocol is the one that the node's driver speaks. New
                  work waits for a node that speaks another than the controller.
                format: int32
                type: integer
              replicas:
                description: |-
                  Replicas are the first of the copies that no volume's or snapshot's object describes: the following and the fenced ones,
                  and those that serve where no object expects them. The controller makes their LocalPathReplicas from this list.
                items:
                  description: ReplicaOnDisk is a copy that a node has found.
                  properties:
                    claim:
                      description: 'ObjectReference names one object for good: a namesake
                        has another UID.'
                      properties:
                        name:
                          type: string
                        namespace:
                          type: string
                        uid:
                          description: |-
                            UID is a type that holds unique ID values, including UUIDs.  Because we
                            don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                            intent and helps make sure that UIDs and names do not get conflated.
                          type: string
                      type: object
                    diverged:
                      description: Diverged means that the replica may hold writes
                        that its successor lacks, so only an admin discards it.
                      type: boolean
                    epoch:
                      description: Epoch rises with each promotion. A follower has
                        that of the replica that fills it.
                      format: int64
                      type: integer
                    group:
                      description: Group is the same for the replicas that change
                        roles together, as those of one move do.
                      type: string
                    handle:
                      type: string
                    id:
                      description: ID names the replica's files while it does not
                        serve.
                      type: string
                    incarnation:
                      type: string
                    keepFor:
                      description: KeepFor is how long the replica is kept once it
                        is fenced. The default is 7 days.
                      type: string
                    members:
                      description: Members makes a follower a standby, which stays
                        and always shows one instant. It counts the standbys of the
                        group.
                      format: int32
                      type: integer
                    path:
                      type: string
                    pool:
                      type: string
                    poolUUID:
                      type: string
                    role:
                      description: Role is what a replica is for.
                      type: string
                    size:
                      description: Size is in bytes.
                      format: int64
                      type: integer
                    snapshot:
                      type: boolean
                  required:
                  - handle
                  - id
                  - path
                  - pool
                  - role
                  - size
                  type: object
                type: array
              strays:
                description: Strays are the first volumes on the node's disks that
                  have no object, and the deleted ones that can be brought back.
                items:
                  description: Stray is a volume that only its node knows.
                  properties:
                    claim:
                      description: 'ObjectReference names one object for good: a namesake
                        has another UID.'
                      properties:
                        name:
                          type: string
                        namespace:
                          type: string
                        uid:
                          description: |-
                            UID is a type that holds unique ID values, including UUIDs.  Because we
                            don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                            intent and helps make sure that UIDs and names do not get conflated.
                          type: string
                      type: object
                    created:
                      description: Created is when the data was made. It tells a namespace's
                        data from that of an earlier namesake.
                      format: date-time
                      type: string
                    handle:
                      type: string
                    incarnation:
                      type: string
                    keptUntil:
                      description: KeptUntil is set on a deleted volume.
                      format: date-time
                      type: string
                    path:
                      type: string
                    pool:
                      type: string
                    size:
                      description: Size is in bytes.
                      format: int64
                      type: integer
                    used:
                      description: Used is the room that a deleted volume takes, in
                        bytes.
                      format: int64
                      type: integer
                  required:
                  - handle
                  - incarnation
                  - path
                  - pool
                  - size
                  type: object
                type: array
              summary:
                description: Summary is the pools' room in a few words.
                type: string
              transfers:
                description: Transfers is where the node takes data from other nodes.
                  It is empty if they are off.
                properties:
                  address:
                    description: Address is a host and a port.
                    type: string
                  fingerprint:
                    description: Fingerprint is the SHA-256 of its public key.
                    type: string
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: localpathqueries.localpath.io
spec:
  group: localpath.io
  names:
    kind: LocalPathQuery
    listKind: LocalPathQueryList
    plural: localpathqueries
    singular: localpathquery
  scope: Namespaced
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: |-
          LocalPathQuery asks the controller about one namespace's data, for a user who may read nothing outside it.
          It changes nothing, so Kubernetes' role view may create one. The controller deletes it after a minute.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: QuerySpec is what is asked.
            properties:
              kind:
                description: Kind and Name narrow the findings to one object.
                enum:
                - Pod
                - PersistentVolumeClaim
                - ClaimOrPod
                - StatefulSet
                - VolumeSnapshot
                - VolumeGroupSnapshot
                type: string
              name:
                maxLength: 253
                type: string
              topic:
                description: Topic is what a query is about.
                enum:
                - Volumes
                - Backups
                - Findings
                - BackupClasses
                type: string
            required:
            - topic
            type: object
            x-kubernetes-validations:
            - message: 'a query cannot change: make another'
              rule: self == oldSelf
          status:
            description: QueryStatus is the controller's answer.
            properties:
              answer:
                description: Answer is JSON, compressed with gzip. Its form is the
                  command line's own, and may change with any release.
                format: byte
                type: string
              conditions:
                description: Conditions has Ready, which is true once the phase is
                  Done.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              message:
                description: Message says what the work waits for, or how it ended.
                type: string
              phase:
                description: WorkPhase says how far a request, or one part of it,
                  has come.
                type: string
              since:
                description: Since is when the phase began. The controller deletes
                  the object an hour after its end.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: localpathreleases.localpath.io
spec:
  group: localpath.io
  names:
    categories:
    - localpath
    kind: LocalPathRelease
    listKind: LocalPathReleaseList
    plural: localpathreleases
    singular: localpathrelease
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          LocalPathRelease asks the controller to give up lost volumes: their claims are replaced, and their pods start again
          elsewhere. What is left of the data stays on its node. Deleting the request stops the work where it is, and the same
          request, made again, goes on from there.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: ReleaseSpec is what is asked.
            properties:
              claim:
                description: Claim is one whose data or node is gone. Its pod's other
                  claims on that node are replaced with it.
                properties:
                  name:
                    type: string
                  namespace:
                    type: string
                  uid:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    type: string
                type: object
              empty:
                description: Empty starts the new claims empty, even where there is
                  a backup.
                type: boolean
              node:
                description: Node is the name or id of a node that is gone, or Ready
                  and cordoned. All of its claims are replaced.
                minLength: 1
                type: string
            type: object
            x-kubernetes-validations:
            - message: 'a request cannot change: delete it and make another'
              rule: self == oldSelf
            - message: give either a node or a claim
              rule: has(self.node) != has(self.claim)
          status:
            description: ReleaseStatus is the controller's plan, and how far that
              has come.
            properties:
              claims:
                items:
                  description: ReleasedClaim is one claim that a release replaces.
                  properties:
                    fromBackup:
                      description: FromBackup means that the new claim must not start
                        empty.
                      type: boolean
                    message:
                      description: Message says what becomes of the claim, or why
                        it is not replaced.
                      type: string
                    nodeGone:
                      description: NodeGone means that the claim is given up only
                        while its node stays gone.
                      type: boolean
                    phase:
                      description: WorkPhase says how far a request, or one part of
                        it, has come.
                      type: string
                    pv:
                      description: PV is the name of the claim's old PV.
                      type: string
                  required:
                  - message
                  - phase
                  - pv
                  type: object
                type: array
              conditions:
                description: Conditions has Ready, which is true once the phase is
                  Done.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              message:
                description: Message says what the work waits for, or how it ended.
                type: string
              phase:
                description: WorkPhase says how far a request, or one part of it,
                  has come.
                type: string
              since:
                description: Since is when the phase began. The controller deletes
                  the object an hour after its end.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: localpathreplacements.localpath.io
spec:
  group: localpath.io
  names:
    categories:
    - localpath
    kind: LocalPathReplacement
    listKind: LocalPathReplacementList
    plural: localpathreplacements
    shortNames:
    - lpr
    singular: localpathreplacement
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.operation
      name: Operation
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          LocalPathReplacement asks the controller to replace a PV under its claim, since a PV's source and affinity cannot be edited.
          It is named after the PV, so there is one at a time. Deleting it cancels the work only while the old PV is untouched.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: ReplacementSpec is what is asked.
            properties:
              hostnameAffinity:
                description: HostnameAffinity is how the new PV names a node whose
                  hostname label differs from its name. The default is the controller's.
                enum:
                - joined
                - split
                type: string
              operation:
                description: Operation is a reason to replace a PV.
                enum:
                - adopt
                - repin
                - eject
                - undo
                - keep-ownership
                type: string
              reserve:
                description: Reserve sets an adopted volume's size aside in its pool.
                type: boolean
              restartPods:
                description: RestartPods lets the controller delete the pods that
                  use the volume, for their owners to make again.
                type: boolean
              uid:
                description: UID, if set, must be that of the PV, so that the request
                  cannot hit a namesake.
                type: string
            required:
            - operation
            type: object
            x-kubernetes-validations:
            - message: 'a request cannot change: delete it and make another'
              rule: self == oldSelf
          status:
            description: ReplacementStatus is what the controller reports.
            properties:
              conditions:
                description: Conditions has Ready, which is true once the phase is
                  Done.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              ended:
                description: Ended is when the phase became Done or Refused. The controller
                  deletes the object an hour later.
                format: date-time
                type: string
              message:
                description: Message says what the work waits for, or how it ended.
                type: string
              phase:
                description: ReplacementPhase says how far a replacement has come.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: localpathreplicas.localpath.io
spec:
  group: localpath.io
  names:
    categories:
    - localpath
    kind: LocalPathReplica
    listKind: LocalPathReplicaList
    plural: localpathreplicas
    shortNames:
    - lprep
    singular: localpathreplica
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.handle
      name: Handle
      type: string
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .status.role
      name: Role
      type: string
    - jsonPath: .status.epoch
      name: Epoch
      type: integer
    - jsonPath: .status.instant
      name: Instant
      type: string
    - jsonPath: .status.problem.message
      name: Problem
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          LocalPathReplica is one copy of a volume or a snapshot, in one pool. There are such objects while the data has more than
          one copy; its only copy is described by its LocalPathVolume or LocalPathSnapshot.
          A node sends or takes data only for such an object, and only with the peer that the object names.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: |-
              ReplicaSpec is what is wanted of a replica. The role Serving, with an epoch above that on disk, is the order to promote it.
              The role Fenced, with Held, is the order to fence it. A disk with a higher epoch obeys no order.
            properties:
              discard:
                description: Discard is the order to delete the replica. One that
                  serves is never deleted in this way.
                type: boolean
              diverged:
                description: Diverged means that the replica may hold writes that
                  its successor lacks, so only an admin discards it.
                type: boolean
              epoch:
                description: Epoch rises with each promotion. A follower has that
                  of the replica that fills it.
                format: int64
                type: integer
              failoverLag:
                description: FailoverLag is set on a standby that takes over by itself.
                  It does not if it was further behind than this.
                type: string
              fills:
                description: Fills is set on both ends of a clone or a restore from
                  another node. It is the LocalPathVolume that is being made.
                properties:
                  name:
                    maxLength: 253
                    type: string
                  uid:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    type: string
                required:
                - name
                - uid
                type: object
              group:
                description: Group is the same for the replicas that change roles
                  together, as those of one move do.
                type: string
              handle:
                type: string
              held:
                description: Held has the replica refuse new mounts. Its peer gets
                  the last pass once there are none.
                type: boolean
              id:
                description: ID names the replica's files while it does not serve.
                type: string
              incarnation:
                type: string
              keepFor:
                description: KeepFor is how long the replica is kept once it is fenced.
                  The default is 7 days.
                type: string
              lostLease:
                description: LostLease means that the replica was armed when it was
                  ordered fenced, and its lease revoked. So its pods are frozen.
                type: boolean
              members:
                description: Members makes a follower a standby, which stays and always
                  shows one instant. It counts the standbys of the group.
                format: int32
                type: integer
              nodeName:
                description: NodeName is the present name of the node whose id is
                  in the object's topology label.
                type: string
              peer:
                description: Peer is the replica that this one fills, or is filled
                  by.
                properties:
                  address:
                    description: Address is a host and a port.
                    type: string
                  fingerprint:
                    description: Fingerprint is the SHA-256 of its public key.
                    type: string
                  follower:
                    description: Follower is the ID of the replica that is filled.
                    type: string
                  leases:
                    description: Leases means that the standby takes over by itself,
                      so its source is to be armed.
                    type: boolean
                  members:
                    description: Members is set on the source of a standby. It counts
                      the volumes that are sent together.
                    format: int32
                    type: integer
                  nodeID:
                    type: string
                  nodeName:
                    type: string
                required:
                - follower
                - nodeID
                type: object
              poolUUID:
                type: string
              request:
                description: Request is what an admin asks. The controller removes
                  a request that it cannot grant.
                enum:
                - Promote
                - ForcePromote
                - Discard
                - SetApart
                type: string
              retiredAt:
                description: RetiredAt is when the replica was first seen not to be
                  needed.
                format: date-time
                type: string
              revoke:
                description: Revoke is the order to a standby never to renew the lease
                  of this term, if that has run out.
                format: int64
                type: integer
              role:
                description: Role is what a replica is for.
                type: string
              setApart:
                description: SetApart is the order to make a fenced replica a volume
                  of its own.
                type: boolean
              snapshot:
                type: boolean
            required:
            - handle
            - id
            - role
            type: object
          status:
            description: ReplicaStatus is what a node reports of a replica.
            properties:
              armed:
                description: Armed is set while a serving replica's pods run only
                  on its standby's lease. Clearing it is how its node disarms.
                properties:
                  follower:
                    description: Follower is the ID of the standby that grants it.
                    type: string
                  term:
                    format: int64
                    type: integer
                required:
                - follower
                - term
                type: object
              beingRead:
                description: BeingRead means that a snapshot, a clone or a restore
                  is reading the replica.
                type: boolean
              conditions:
                description: Conditions has Ready, which is true while the replica
                  serves, or shows one instant.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              confirmedEvery:
                description: ConfirmedEvery is how often it does so, rounded up. A
                  write that is younger than that may not have been seen.
                type: string
              current:
                description: Current means that a standby's source keeps confirming
                  that nothing has been written since the instant.
                type: boolean
              disarmedAt:
                description: DisarmedAt is the resourceVersion at which its node has
                  disarmed. It makes that a change, so that no earlier write can land
                  after it.
                type: string
              diverged:
                description: Diverged means that the disk knows a fenced replica to
                  hold writes that its successor may lack.
                type: boolean
              epoch:
                format: int64
                type: integer
              fed:
                description: Fed means that a standby's source is connected.
                type: boolean
              feed:
                description: Feed is reported while a serving replica is connected
                  to its follower.
                properties:
                  bytes:
                    description: Bytes is how much of TotalBytes the first pass has
                      copied.
                    format: int64
                    type: integer
                  caughtUp:
                    description: CaughtUp means that what is left is small, or has
                      stopped shrinking.
                    type: boolean
                  firstPass:
                    description: FirstPass is how long the first pass took until it
                      was durable, and LatestPass how long the latest did.
                    type: string
                  latestPass:
                    type: string
                  obstacle:
                    description: Obstacle says why a standby gets no new instant,
                      or its source is not armed.
                    type: string
                  totalBytes:
                    format: int64
                    type: integer
                type: object
              group:
                description: Group is the one in which a fenced replica has given
                  way. It is the replica's ID if the disk does not know.
                type: string
              instant:
                description: |-
                  Instant is the moment that a whole follower or a fenced replica shows.
                  A serving replica has one while its follower has all of it.
                format: date-time
                type: string
              lapse:
                description: Lapse is set on a standby whose source has not renewed
                  its lease in time.
                properties:
                  lastGranted:
                    description: LastGranted is when the source was last heard, or
                      else when the standby's driver started.
                    format: date-time
                    type: string
                  revoked:
                    description: Revoked means that it is never renewed again.
                    type: boolean
                  term:
                    format: int64
                    type: integer
                required:
                - lastGranted
                - term
                type: object
              observedGeneration:
                description: ObservedGeneration is that of the spec that the node
                  has acted on.
                format: int64
                type: integer
              problem:
                description: ReplicaProblem is why a node cannot do what a replica's
                  spec asks. The node keeps trying.
                properties:
                  lasting:
                    description: Lasting means that it will not pass by itself.
                    type: boolean
                  message:
                    type: string
                  reason:
                    description: Reason names a problem.
                    type: string
                required:
                - message
                - reason
                type: object
              role:
                description: Role and Epoch are what the disk says. Role is empty
                  while the disk cannot be read.
                type: string
              unchecked:
                description: Unchecked means that a fenced replica has yet to be read
                  whole against what its successor was sent.
                type: boolean
              users:
                description: Users are the UIDs of the pods that have the replica
                  mounted, while it is held or has a follower.
                items:
                  description: |-
                    UID is a type that holds unique ID values, including UUIDs.  Because we
                    don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                    intent and helps make sure that UIDs and names do not get conflated.
                  type: string
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: localpathrequests.localpath.io
spec:
  group: localpath.io
  names:
    kind: LocalPathRequest
    listKind: LocalPathRequestList
    plural: localpathrequests
    singular: localpathrequest
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          LocalPathRequest has the controller do one job on the data of the request's own namespace, and on no other.
          Kubernetes' roles edit and admin may create one. Deleting it stops the job.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: RequestSpec is what is asked.
            properties:
              check:
                description: CheckJob reads backups back from their store.
                properties:
                  backups:
                    description: Backups are the names of their VolumeSnapshots.
                    items:
                      type: string
                    maxItems: 100
                    minItems: 1
                    type: array
                required:
                - backups
                type: object
              dryRun:
                description: DryRun only says what would be done.
                type: boolean
              restore:
                description: RestoreJob makes claims again from the backups that the
                  cluster knows of them.
                properties:
                  before:
                    format: date-time
                    type: string
                  claims:
                    description: Claims is empty for all of the namespace's.
                    items:
                      type: string
                    maxItems: 100
                    type: array
                  class:
                    description: Class is a StorageClass to use in place of each claim's
                      own.
                    type: string
                  store:
                    type: string
                required:
                - store
                type: object
              rollback:
                description: RollbackJob puts a snapshot's data back under a claim,
                  and under those that were snapshotted with it.
                properties:
                  claim:
                    type: string
                  restartPods:
                    type: boolean
                  snapshot:
                    description: Snapshot is the name of a VolumeSnapshot or a VolumeGroupSnapshot.
                    type: string
                required:
                - claim
                - snapshot
                type: object
              timeout:
                description: Timeout bounds each wait of the job. The default is an
                  hour.
                pattern: ^([0-9]{1,5}(\.[0-9]+)?(ns|us|µs|ms|s|m|h)){1,3}$
                type: string
              undelete:
                description: UndeleteJob brings deleted claims back from the trash.
                properties:
                  claim:
                    description: Claim is another name for the one claim that is brought
                      back.
                    type: string
                  names:
                    description: Names are those of claims or volumes.
                    items:
                      type: string
                    maxItems: 100
                    minItems: 1
                    type: array
                required:
                - names
                type: object
            type: object
            x-kubernetes-validations:
            - message: 'a request cannot change: delete it and make another'
              rule: self == oldSelf
            - message: give one of check, rollback, undelete and restore
              rule: '[has(self.check), has(self.rollback), has(self.undelete), has(self.restore)].exists_one(given,
                given)'
          status:
            description: RequestStatus is what the controller reports.
            properties:
              conditions:
                description: Conditions has Ready, which is true once the phase is
                  Done.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              message:
                description: Message says what the work waits for, or how it ended.
                type: string
              output:
                description: Output is what the job has said so far, line by line.
                items:
                  type: string
                type: array
              phase:
                description: WorkPhase says how far a request, or one part of it,
                  has come.
                type: string
              since:
                description: Since is when the phase began. The controller deletes
                  the object an hour after its end.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: localpathrollbacks.localpath.io
spec:
  group: localpath.io
  names:
    categories:
    - localpath
    kind: LocalPathRollback
    listKind: LocalPathRollbackList
    plural: localpathrollbacks
    shortNames:
    - lprb
    singular: localpathrollback
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.namespace
      name: Namespace
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          LocalPathRollback asks the controller to put snapshots' data back under their claims.
          Deleting it cancels the work, unless the node has begun to swap the data: then all claims are rolled back.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: RollbackSpec is what is asked.
            properties:
              members:
                description: Members are rolled back together. They must be all of
                  a group, if any is of one.
                items:
                  description: RollbackMember is a claim, and a VolumeSnapshot that
                    was taken of it.
                  properties:
                    claim:
                      description: LocalReference names one object of a known namespace
                        for good.
                      properties:
                        name:
                          maxLength: 253
                          type: string
                        uid:
                          description: |-
                            UID is a type that holds unique ID values, including UUIDs.  Because we
                            don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                            intent and helps make sure that UIDs and names do not get conflated.
                          type: string
                      required:
                      - name
                      - uid
                      type: object
                    snapshot:
                      description: LocalReference names one object of a known namespace
                        for good.
                      properties:
                        name:
                          maxLength: 253
                          type: string
                        uid:
                          description: |-
                            UID is a type that holds unique ID values, including UUIDs.  Because we
                            don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                            intent and helps make sure that UIDs and names do not get conflated.
                          type: string
                      required:
                      - name
                      - uid
                      type: object
                  required:
                  - claim
                  - snapshot
                  type: object
                maxItems: 100
                minItems: 1
                type: array
              namespace:
                description: Namespace is that of the claims and the VolumeSnapshots.
                type: string
              restartPods:
                description: RestartPods lets the controller evict the pods that use
                  the claims. Their successors wait until the rollback has ended.
                type: boolean
              startWithin:
                description: StartWithin is how long the claims' pods may go on writing
                  before the request lapses. The default is an hour.
                pattern: ^([0-9]{1,5}(\.[0-9]+)?(ns|us|µs|ms|s|m|h)){1,3}$
                type: string
            required:
            - members
            - namespace
            type: object
            x-kubernetes-validations:
            - message: 'a request cannot change: delete it and make another'
              rule: self == oldSelf
          status:
            description: RollbackStatus is what the controller reports.
            properties:
              begun:
                description: Begun means that no pod was left running on the claims,
                  in time. The request then no longer lapses.
                type: boolean
              conditions:
                description: Conditions has Ready, which is true once the phase is
                  Done.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              ended:
                description: Ended is when the phase became Done or Refused. The controller
                  deletes the object an hour later.
                format: date-time
                type: string
              kept:
                description: Kept names, for each member, the VolumeSnapshot of its
                  data from before the rollback.
                items:
                  type: string
                type: array
              message:
                description: Message says what the work waits for, or how it ended.
                type: string
              phase:
                description: RollbackPhase says how far a rollback has come.
                type: string
              volume:
                description: Volume is the LocalPathVolume through which the node
                  has been asked.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: localpathschedules.localpath.io
spec:
  group: localpath.io
  names:
    categories:
    - localpath
    kind: LocalPathSchedule
    listKind: LocalPathScheduleList
    plural: localpathschedules
    shortNames:
    - lpsched
    singular: localpathschedule
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .spec.class
      name: Class
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.lastRun
      name: Last-Run
      type: date
    - jsonPath: .status.nextRun
      name: Next-Run
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: LocalPathSchedule snapshots or backs up every claim that it selects,
          and prunes those copies. Deleting it deletes nothing.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: ScheduleSpec is what is asked.
            properties:
              check:
                default: 0 12 * * 0
                description: 'Check says when the backups are read back: a cron line,
                  or never. The default is noon on Sundays.'
                maxLength: 256
                type: string
                x-kubernetes-validations:
                - message: give five fields (minute, hour, day, month, weekday) as
                    in '0 12 * * 0', a word such as @weekly, or never
                  rule: self.matches(r'^\s*(never|@[a-zA-Z]+|\S+(\s+\S+){4})\s*$')
              class:
                description: Class is a VolumeSnapshotClass. If that names a store,
                  the copies are backups.
                minLength: 1
                type: string
              keep:
                description: |-
                  Keep says which copies of a claim stay. Each tier keeps the newest copy of so many hours, days, weeks or months,
                  and counts only those that have a copy. A copy stays if any tier keeps it.
                properties:
                  daily:
                    format: int32
                    maximum: 1000
                    minimum: 0
                    type: integer
                  hourly:
                    format: int32
                    maximum: 1000
                    minimum: 0
                    type: integer
                  last:
                    format: int32
                    maximum: 1000
                    minimum: 0
                    type: integer
                  monthly:
                    format: int32
                    maximum: 1000
                    minimum: 0
                    type: integer
                  weekly:
                    format: int32
                    maximum: 1000
                    minimum: 0
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: 'this would keep nothing: give last, hourly, daily, weekly
                    or monthly a count of 1 or more'
                  rule: (has(self.last) && self.last > 0) || (has(self.hourly) &&
                    self.hourly > 0) || (has(self.daily) && self.daily > 0) || (has(self.weekly)
                    && self.weekly > 0) || (has(self.monthly) && self.monthly > 0)
              namespaceSelector:
                description: |-
                  A label selector is a label query over a set of resources. The result of matchLabels and
                  matchExpressions are ANDed. An empty label selector matches all objects. A null
                  label selector matches no objects.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              schedule:
                description: Schedule is a cron line of five fields, or a word such
                  as @daily.
                maxLength: 256
                type: string
                x-kubernetes-validations:
                - message: give five fields (minute, hour, day, month, weekday) as
                    in '0 3 * * *', or a word such as @daily; the time zone goes in
                    timeZone
                  rule: self.matches(r'^\s*(@[a-zA-Z]+|\S+(\s+\S+){4})\s*$')
              selector:
                description: Selector picks claims by their labels, and NamespaceSelector
                  by those of their namespaces. The default is all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              timeZone:
                description: TimeZone is a name such as Europe/Berlin. The default
                  is UTC.
                maxLength: 64
                type: string
            required:
            - class
            - keep
            - schedule
            type: object
          status:
            description: ScheduleStatus is what the controller reports.
            properties:
              conditions:
                description: Conditions has Ready, which is false while the spec cannot
                  be used, a claim has missed its run, or a check cannot be made.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              lastRun:
                description: LastRun is when the latest run that has ended was due.
                format: date-time
                type: string
              missed:
                items:
                  description: MissedClaim is a claim of which a schedule has not
                    got its copy.
                  properties:
                    message:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                  required:
                  - message
                  - name
                  - namespace
                  type: object
                type: array
              missedCount:
                description: MissedCount counts the claims that lack their latest
                  copy, and Missed names the first of them.
                format: int32
                type: integer
              nextRun:
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'the name becomes a label: use at most 63 characters'
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: localpathsnapshots.localpath.io
spec:
  group: localpath.io
  names:
    categories:
    - localpath
    kind: LocalPathSnapshot
    listKind: LocalPathSnapshotList
    plural: localpathsnapshots
    shortNames:
    - lps
    singular: localpathsnapshot
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.sourceVolume
      name: Source
      type: string
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .status.size
      name: Size
      type: string
    - jsonPath: .status.atomic
      name: Atomic
      type: boolean
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.progress
      name: Progress
      type: integer
    - jsonPath: .status.reason
      name: Problem
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.paused
      name: Paused
      priority: 1
      type: string
    - jsonPath: .status.path
      name: Path
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: LocalPathSnapshot is a snapshot on one node. It is named after
          its handle.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: SnapshotSpec is what is wanted of a snapshot.
            properties:
              backup:
                description: Backup has the node upload the snapshot. Once that is
                  done, the controller orders the local copy deleted.
                properties:
                  claim:
                    description: BackupClaim is enough to make a claim again in another
                      cluster.
                    properties:
                      accessModes:
                        items:
                          type: string
                        type: array
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      class:
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                      name:
                        type: string
                      namespace:
                        type: string
                      request:
                        description: Request is the size that the claim asks for,
                          in bytes. Its volume may be larger.
                        format: int64
                        type: integer
                      source:
                        description: Source is the claim's own data source.
                        properties:
                          apiGroup:
                            description: |-
                              APIGroup is the group for the resource being referenced.
                              If APIGroup is not specified, the specified Kind must be in the core API group.
                              For any other third-party types, APIGroup is required.
                            type: string
                          kind:
                            description: Kind is the type of resource being referenced
                            type: string
                          name:
                            description: Name is the name of resource being referenced
                            type: string
                        required:
                        - kind
                        - name
                        type: object
                        x-kubernetes-map-type: atomic
                    required:
                    - name
                    - namespace
                    type: object
                  name:
                    description: Name is that of the VolumeSnapshot.
                    type: string
                  origin:
                    description: Origin is the handle of the volume from whose backup
                      this volume was made.
                    type: string
                  store:
                    description: Store is the name of a Secret in localpath's namespace.
                    type: string
                required:
                - claim
                - store
                type: object
              cutover:
                description: Cutover means that another replica may be taking over,
                  so it is not settled where the data is. No order is given meanwhile.
                type: boolean
              group:
                description: Group is set on snapshots that are taken together.
                properties:
                  handle:
                    type: string
                  members:
                    description: Members are the handles of its snapshots.
                    items:
                      type: string
                    minItems: 1
                    type: array
                required:
                - handle
                - members
                type: object
              handle:
                description: Handle is the CSI handle.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: handle cannot change
                  rule: self == oldSelf
              nodeName:
                description: NodeName is the present name of the node whose id is
                  in the object's topology label.
                type: string
              order:
                description: Order tells the node to delete the data.
                properties:
                  action:
                    description: Action is what an order tells a node to do.
                    enum:
                    - Delete
                    - Abandon
                    - Disown
                    type: string
                  claimManifest:
                    description: ClaimManifest is kept with the deleted data, to make
                      its claim again.
                    type: string
                  incarnation:
                    description: Incarnation must be that of the data on disk, so
                      that a stale order cannot hit data that was brought back.
                    type: string
                  keepFor:
                    description: KeepFor is how long the deleted data can be brought
                      back.
                    type: string
                  whileAway:
                    description: WhileAway means that the data's node or disk has
                      been away since the order was given, so KeepFor is some days
                      at least.
                    type: boolean
                required:
                - action
                type: object
              poolUUID:
                description: PoolUUID is the pool that holds the data, once there
                  is any.
                type: string
              requireAtomic:
                description: RequireAtomic refuses a snapshot that would not show
                  its source at one instant.
                type: boolean
              shortLived:
                description: ShortLived lets the snapshot borrow room that is promised
                  to others, and still free.
                type: boolean
              sourceVolume:
                description: SourceVolume is the handle of the volume to copy.
                type: string
              stage:
                description: 'Stage says how far the data has gone towards its user:
                  Requested, Committed or Bound.'
                type: string
            required:
            - handle
            - stage
            type: object
          status:
            description: SnapshotStatus is what a node reports of a snapshot.
            properties:
              atomic:
                description: Atomic is set on a copy, and says whether it shows its
                  source at one instant.
                type: boolean
              backup:
                description: Backup is set once the snapshot is whole in its store.
                properties:
                  bytes:
                    format: int64
                    type: integer
                  checked:
                    description: Checked is when it was last read back.
                    format: date-time
                    type: string
                  claim:
                    description: BackupClaim is enough to make a claim again in another
                      cluster.
                    properties:
                      accessModes:
                        items:
                          type: string
                        type: array
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      class:
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                      name:
                        type: string
                      namespace:
                        type: string
                      request:
                        description: Request is the size that the claim asks for,
                          in bytes. Its volume may be larger.
                        format: int64
                        type: integer
                      source:
                        description: Source is the claim's own data source.
                        properties:
                          apiGroup:
                            description: |-
                              APIGroup is the group for the resource being referenced.
                              If APIGroup is not specified, the specified Kind must be in the core API group.
                              For any other third-party types, APIGroup is required.
                            type: string
                          kind:
                            description: Kind is the type of resource being referenced
                            type: string
                          name:
                            description: Name is the name of resource being referenced
                            type: string
                        required:
                        - kind
                        - name
                        type: object
                        x-kubernetes-map-type: atomic
                    required:
                    - name
                    - namespace
                    type: object
                  damaged:
                    description: Damaged means that it could not be read whole, when
                      that was last tried.
                    type: boolean
                  extras:
                    description: Extras is the length of the file that carries what
                      restic cannot, or 0 if there is none.
                    format: int64
                    type: integer
                  files:
                    description: Files counts the regular files, and Bytes adds up
                      their lengths.
                    format: int64
                    type: integer
                  form:
                    description: Form is directory, image or block.
                    type: string
                  fsType:
                    description: FSType, Journal and Growing are an image's.
                    type: string
                  group:
                    description: Group is the same on the backups of one instant,
                      of which there are Members.
                    type: string
                  growing:
                    type: boolean
                  id:
                    description: ID is restic's.
                    type: string
                  journal:
                    format: int64
                    type: integer
                  location:
                    description: Location is a digest of where the store was.
                    type: string
                  members:
                    format: int32
                    type: integer
                  name:
                    description: Name is that of the VolumeSnapshot.
                    type: string
                  origin:
                    description: Origin is the handle of the volume from whose backup
                      this volume was made.
                    type: string
                  size:
                    format: int64
                    type: integer
                  snapshot:
                    type: string
                  store:
                    description: Store is the name of a Secret in localpath's namespace.
                    type: string
                  taken:
                    description: Taken is the instant that the backup shows.
                    format: date-time
                    type: string
                  torn:
                    description: Torn says why it shows no one instant.
                    type: string
                  uploaded:
                    description: Uploaded is what this backup added to the store.
                    format: int64
                    type: integer
                  used:
                    description: Used is what the data took on its disk.
                    format: int64
                    type: integer
                  volume:
                    description: Volume is the handle of the volume, which also names
                      its repository. Snapshot is the handle of the local copy.
                    type: string
                required:
                - claim
                - form
                - id
                - location
                - size
                - snapshot
                - store
                - taken
                - volume
                type: object
              conditions:
                description: Conditions has Ready, which is true once the snapshot
                  is whole, and a backup is in its store.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              epoch:
                description: Epoch rises each time that another replica takes over.
                format: int64
                type: integer
              form:
                description: Form is directory, image or block.
                type: string
              incarnation:
                description: Incarnation tells this data from any other that had the
                  same handle.
                type: string
              message:
                description: Message says what is wrong and what to do.
                type: string
              path:
                description: Path is the data's directory on the node.
                type: string
              paused:
                description: Paused is how long the writers of a copy's source were
                  held still.
                type: string
              phase:
                description: Phase is Copying, Ready, Refused, Unavailable or Deleted.
                type: string
              pool:
                type: string
              poolUUID:
                type: string
              progress:
                description: Progress is the percentage of a running copy that is
                  done.
                format: int32
                type: integer
              reason:
                description: Reason names the present problem, if there is one.
                type: string
              size:
                anyOf:
                - type: integer
                - type: string
                description: Size is the size of the volume, or of a snapshot's source.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
              taken:
                description: Taken is the instant that the snapshot shows.
                format: date-time
                type: string
              torn:
                description: Torn says why a copy is not atomic.
                type: string
              used:
                anyOf:
                - type: integer
                - type: string
                description: Used is the room that it takes, with the blocks that
                  it may share.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: localpathstoretasks.localpath.io
spec:
  group: localpath.io
  names:
    categories:
    - localpath
    kind: LocalPathStoreTask
    listKind: LocalPathStoreTaskList
    plural: localpathstoretasks
    shortNames:
    - lpst
    singular: localpathstoretask
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.store
      name: Store
      type: string
    - jsonPath: .spec.action
      name: Action
      type: string
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: LocalPathStoreTask is work on a backup store that needs no particular
          node. The controller chooses one.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: StoreTaskSpec is what is asked.
            properties:
              action:
                description: StoreAction is what to do in a store.
                enum:
                - Init
                - Test
                - List
                - Check
                - Forget
                type: string
              assigned:
                format: date-time
                type: string
              before:
                format: date-time
                type: string
              namespace:
                description: Namespace and Before narrow a list.
                type: string
              nodeName:
                description: NodeName is the node that the controller has chosen,
                  and Assigned when it did.
                type: string
              snapshot:
                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]{0,127}$
                type: string
              store:
                description: Store is the name of a Secret in localpath's namespace.
                minLength: 1
                type: string
              volume:
                description: Volume and Snapshot name one backup.
                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]{0,127}$
                type: string
            required:
            - action
            - store
            type: object
            x-kubernetes-validations:
            - message: this action needs a volume and a snapshot
              rule: '!(self.action in [''Check'', ''Forget'']) || (has(self.volume)
                && has(self.snapshot))'
          status:
            description: StoreTaskStatus is what a node reports.
            properties:
              backups:
                description: Backups are those that a list has found. More counts
                  the oldest, which did not fit in this object.
                items:
                  description: Backup is a snapshot that is whole in a store. Sizes
                    are in bytes.
                  properties:
                    bytes:
                      format: int64
                      type: integer
                    checked:
                      description: Checked is when it was last read back.
                      format: date-time
                      type: string
                    claim:
                      description: BackupClaim is enough to make a claim again in
                        another cluster.
                      properties:
                        accessModes:
                          items:
                            type: string
                          type: array
                        annotations:
                          additionalProperties:
                            type: string
                          type: object
                        class:
                          type: string
                        labels:
                          additionalProperties:
                            type: string
                          type: object
                        name:
                          type: string
                        namespace:
                          type: string
                        request:
                          description: Request is the size that the claim asks for,
                            in bytes. Its volume may be larger.
                          format: int64
                          type: integer
                        source:
                          description: Source is the claim's own data source.
                          properties:
                            apiGroup:
                              description: |-
                                APIGroup is the group for the resource being referenced.
                                If APIGroup is not specified, the specified Kind must be in the core API group.
                                For any other third-party types, APIGroup is required.
                              type: string
                            kind:
                              description: Kind is the type of resource being referenced
                              type: string
                            name:
                              description: Name is the name of resource being referenced
                              type: string
                          required:
                          - kind
                          - name
                          type: object
                          x-kubernetes-map-type: atomic
                      required:
                      - name
                      - namespace
                      type: object
                    damaged:
                      description: Damaged means that it could not be read whole,
                        when that was last tried.
                      type: boolean
                    extras:
                      description: Extras is the length of the file that carries what
                        restic cannot, or 0 if there is none.
                      format: int64
                      type: integer
                    files:
                      description: Files counts the regular files, and Bytes adds
                        up their lengths.
                      format: int64
                      type: integer
                    form:
                      description: Form is directory, image or block.
                      type: string
                    fsType:
                      description: FSType, Journal and Growing are an image's.
                      type: string
                    group:
                      description: Group is the same on the backups of one instant,
                        of which there are Members.
                      type: string
                    growing:
                      type: boolean
                    id:
                      description: ID is restic's.
                      type: string
                    journal:
                      format: int64
                      type: integer
                    location:
                      description: Location is a digest of where the store was.
                      type: string
                    members:
                      format: int32
                      type: integer
                    name:
                      description: Name is that of the VolumeSnapshot.
                      type: string
                    origin:
                      description: Origin is the handle of the volume from whose backup
                        this volume was made.
                      type: string
                    size:
                      format: int64
                      type: integer
                    snapshot:
                      type: string
                    store:
                      description: Store is the name of a Secret in localpath's namespace.
                      type: string
                    taken:
                      description: Taken is the instant that the backup shows.
                      format: date-time
                      type: string
                    torn:
                      description: Torn says why it shows no one instant.
                      type: string
                    uploaded:
                      description: Uploaded is what this backup added to the store.
                      format: int64
                      type: integer
                    used:
                      description: Used is what the data took on its disk.
                      format: int64
                      type: integer
                    volume:
                      description: Volume is the handle of the volume, which also
                        names its repository. Snapshot is the handle of the local
                        copy.
                      type: string
                  required:
                  - claim
                  - form
                  - id
                  - location
                  - size
                  - snapshot
                  - store
                  - taken
                  - volume
                  type: object
                type: array
              conditions:
                description: Conditions has Ready, which is true once the phase is
                  Done.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              ended:
                description: Ended is when the phase became Done or Failed. The controller
                  deletes the object a little later.
                format: date-time
                type: string
              message:
                description: Message says what is wrong and what to do.
                type: string
              more:
                format: int32
                type: integer
              nodeName:
                description: NodeName is the node that reports.
                type: string
              phase:
                description: StoreTaskPhase says how far a task has come.
                type: string
              reason:
                description: Reason names a problem.
                type: string
              unreadable:
                description: Unreadable are the repositories that a list could not
                  read.
                items:
                  description: UnreadableRepository may hold backups of a claim.
                  properties:
                    claim:
                      description: 'ObjectReference names one object for good: a namesake
                        has another UID.'
                      properties:
                        name:
                          type: string
                        namespace:
                          type: string
                        uid:
                          description: |-
                            UID is a type that holds unique ID values, including UUIDs.  Because we
                            don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                            intent and helps make sure that UIDs and names do not get conflated.
                          type: string
                      type: object
                    message:
                      type: string
                    volume:
                      type: string
                  required:
                  - claim
                  - message
                  - volume
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: localpathvolumes.localpath.io
spec:
  group: localpath.io
  names:
    categories:
    - localpath
    kind: LocalPathVolume
    listKind: LocalPathVolumeList
    plural: localpathvolumes
    shortNames:
    - lpv
    singular: localpathvolume
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.claim.namespace
      name: Namespace
      type: string
    - jsonPath: .spec.claim.name
      name: Claim
      type: string
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .status.size
      name: Size
      type: string
    - jsonPath: .status.enforced
      name: Enforced
      type: boolean
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.reason
      name: Problem
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.pool
      name: Pool
      priority: 1
      type: string
    - jsonPath: .status.path
      name: Path
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: LocalPathVolume is a volume on one node. It is named after its
          handle.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: VolumeSpec is what is wanted of a volume.
            properties:
              claim:
                description: Claim is the claim that the volume is for.
                properties:
                  name:
                    type: string
                  namespace:
                    type: string
                  uid:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    type: string
                type: object
              cutover:
                description: Cutover means that another replica may be taking over,
                  so it is not settled where the data is. No order is given meanwhile.
                type: boolean
              handle:
                description: Handle is the CSI handle.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: handle cannot change
                  rule: self == oldSelf
              nodeName:
                description: NodeName is the present name of the node whose id is
                  in the object's topology label.
                type: string
              order:
                description: Order tells the node to delete the data.
                properties:
                  action:
                    description: Action is what an order tells a node to do.
                    enum:
                    - Delete
                    - Abandon
                    - Disown
                    type: string
                  claimManifest:
                    description: ClaimManifest is kept with the deleted data, to make
                      its claim again.
                    type: string
                  incarnation:
                    description: Incarnation must be that of the data on disk, so
                      that a stale order cannot hit data that was brought back.
                    type: string
                  keepFor:
                    description: KeepFor is how long the deleted data can be brought
                      back.
                    type: string
                  whileAway:
                    description: WhileAway means that the data's node or disk has
                      been away since the order was given, so KeepFor is some days
                      at least.
                    type: boolean
                required:
                - action
                type: object
              orphaned:
                description: Orphaned means that the volume's PV has been deleted,
                  and its data kept.
                type: boolean
              poolUUID:
                description: PoolUUID is the pool that holds the data, once there
                  is any.
                type: string
              request:
                description: Request says how to make the volume. An object that was
                  rebuilt from a PV has none.
                properties:
                  block:
                    type: boolean
                  companions:
                    description: Companions are the handles of the same pod's other
                      new volumes. All are admitted, or none.
                    items:
                      type: string
                    type: array
                  fsType:
                    type: string
                  gid:
                    format: int32
                    minimum: 0
                    type: integer
                  mode:
                    format: int32
                    maximum: 4095
                    minimum: 0
                    type: integer
                  path:
                    description: Path leads from the pool to the volume's directory,
                      if that is not to have the default name.
                    type: string
                  pools:
                    items:
                      type: string
                    type: array
                  recipe:
                    description: Recipe is what a PV needs besides the data. The node
                      keeps it, for a cluster that has forgotten the volume.
                    properties:
                      claimManifest:
                        description: ClaimManifest is reported of data that has been
                          in the trash.
                        type: string
                      class:
                        type: string
                      keepOwnership:
                        description: KeepOwnership means that kubelet is to apply
                          no fsGroup to the volume.
                        type: boolean
                      pathRules:
                        type: string
                      subPath:
                        type: string
                      subPathExpr:
                        type: string
                    type: object
                  reuse:
                    description: Reuse says what to do about a directory that is there
                      already.
                    type: string
                  sizeLimit:
                    type: string
                  sourceAfar:
                    description: SourceAfar means that the source is on another node,
                      which sends it through a LocalPathReplica.
                    type: boolean
                  sourceBackup:
                    description: SourceBackup is a backup to restore.
                    properties:
                      bytes:
                        format: int64
                        type: integer
                      checked:
                        description: Checked is when it was last read back.
                        format: date-time
                        type: string
                      claim:
                        description: BackupClaim is enough to make a claim again in
                          another cluster.
                        properties:
                          accessModes:
                            items:
                              type: string
                            type: array
                          annotations:
                            additionalProperties:
                              type: string
                            type: object
                          class:
                            type: string
                          labels:
                            additionalProperties:
                              type: string
                            type: object
                          name:
                            type: string
                          namespace:
                            type: string
                          request:
                            description: Request is the size that the claim asks for,
                              in bytes. Its volume may be larger.
                            format: int64
                            type: integer
                          source:
                            description: Source is the claim's own data source.
                            properties:
                              apiGroup:
                                description: |-
                                  APIGroup is the group for the resource being referenced.
                                  If APIGroup is not specified, the specified Kind must be in the core API group.
                                  For any other third-party types, APIGroup is required.
                                type: string
                              kind:
                                description: Kind is the type of resource being referenced
                                type: string
                              name:
                                description: Name is the name of resource being referenced
                                type: string
                            required:
                            - kind
                            - name
                            type: object
                            x-kubernetes-map-type: atomic
                        required:
                        - name
                        - namespace
                        type: object
                      damaged:
                        description: Damaged means that it could not be read whole,
                          when that was last tried.
                        type: boolean
                      extras:
                        description: Extras is the length of the file that carries
                          what restic cannot, or 0 if there is none.
                        format: int64
                        type: integer
                      files:
                        description: Files counts the regular files, and Bytes adds
                          up their lengths.
                        format: int64
                        type: integer
                      form:
                        description: Form is directory, image or block.
                        type: string
                      fsType:
                        description: FSType, Journal and Growing are an image's.
                        type: string
                      group:
                        description: Group is the same on the backups of one instant,
                          of which there are Members.
                        type: string
                      growing:
                        type: boolean
                      id:
                        description: ID is restic's.
                        type: string
                      journal:
                        format: int64
                        type: integer
                      location:
                        description: Location is a digest of where the store was.
                        type: string
                      members:
                        format: int32
                        type: integer
                      name:
                        description: Name is that of the VolumeSnapshot.
                        type: string
                      origin:
                        description: Origin is the handle of the volume from whose
                          backup this volume was made.
                        type: string
                      size:
                        format: int64
                        type: integer
                      snapshot:
                        type: string
                      store:
                        description: Store is the name of a Secret in localpath's
                          namespace.
                        type: string
                      taken:
                        description: Taken is the instant that the backup shows.
                        format: date-time
                        type: string
                      torn:
                        description: Torn says why it shows no one instant.
                        type: string
                      uploaded:
                        description: Uploaded is what this backup added to the store.
                        format: int64
                        type: integer
                      used:
                        description: Used is what the data took on its disk.
                        format: int64
                        type: integer
                      volume:
                        description: Volume is the handle of the volume, which also
                          names its repository. Snapshot is the handle of the local
                          copy.
                        type: string
                    required:
                    - claim
                    - form
                    - id
                    - location
                    - size
                    - snapshot
                    - store
                    - taken
                    - volume
                    type: object
                  sourceSnapshot:
                    description: SourceSnapshot is the handle of a snapshot to restore.
                    type: string
                  sourceVolume:
                    description: SourceVolume is the handle of a volume to clone.
                    type: string
                  uid:
                    format: int32
                    minimum: 0
                    type: integer
                  undelete:
                    description: Undelete is the incarnation of deleted data to bring
                      back.
                    type: string
                required:
                - fsType
                - gid
                - mode
                - sizeLimit
                - uid
                type: object
              rollback:
                description: Rollback is set on the first volume of a rollback, for
                  all of them.
                properties:
                  members:
                    items:
                      description: VolumeRollbackMember has the handles of one volume
                        and its snapshots.
                      properties:
                        backup:
                          description: Backup is set if the snapshot lies in a store.
                          properties:
                            bytes:
                              format: int64
                              type: integer
                            checked:
                              description: Checked is when it was last read back.
                              format: date-time
                              type: string
                            claim:
                              description: BackupClaim is enough to make a claim again
                                in another cluster.
                              properties:
                                accessModes:
                                  items:
                                    type: string
                                  type: array
                                annotations:
                                  additionalProperties:
                                    type: string
                                  type: object
                                class:
                                  type: string
                                labels:
                                  additionalProperties:
                                    type: string
                                  type: object
                                name:
                                  type: string
                                namespace:
                                  type: string
                                request:
                                  description: Request is the size that the claim
                                    asks for, in bytes. Its volume may be larger.
                                  format: int64
                                  type: integer
                                source:
                                  description: Source is the claim's own data source.
                                  properties:
                                    apiGroup:
                                      description: |-
                                        APIGroup is the group for the resource being referenced.
                                        If APIGroup is not specified, the specified Kind must be in the core API group.
                                        For any other third-party types, APIGroup is required.
                                      type: string
                                    kind:
                                      description: Kind is the type of resource being
                                        referenced
                                      type: string
                                    name:
                                      description: Name is the name of resource being
                                        referenced
                                      type: string
                                  required:
                                  - kind
                                  - name
                                  type: object
                                  x-kubernetes-map-type: atomic
                              required:
                              - name
                              - namespace
                              type: object
                            damaged:
                              description: Damaged means that it could not be read
                                whole, when that was last tried.
                              type: boolean
                            extras:
                              description: Extras is the length of the file that carries
                                what restic cannot, or 0 if there is none.
                              format: int64
                              type: integer
                            files:
                              description: Files counts the regular files, and Bytes
                                adds up their lengths.
                              format: int64
                              type: integer
                            form:
                              description: Form is directory, image or block.
                              type: string
                            fsType:
                              description: FSType, Journal and Growing are an image's.
                              type: string
                            group:
                              description: Group is the same on the backups of one
                                instant, of which there are Members.
                              type: string
                            growing:
                              type: boolean
                            id:
                              description: ID is restic's.
                              type: string
                            journal:
                              format: int64
                              type: integer
                            location:
                              description: Location is a digest of where the store
                                was.
                              type: string
                            members:
                              format: int32
                              type: integer
                            name:
                              description: Name is that of the VolumeSnapshot.
                              type: string
                            origin:
                              description: Origin is the handle of the volume from
                                whose backup this volume was made.
                              type: string
                            size:
                              format: int64
                              type: integer
                            snapshot:
                              type: string
                            store:
                              description: Store is the name of a Secret in localpath's
                                namespace.
                              type: string
                            taken:
                              description: Taken is the instant that the backup shows.
                              format: date-time
                              type: string
                            torn:
                              description: Torn says why it shows no one instant.
                              type: string
                            uploaded:
                              description: Uploaded is what this backup added to the
                                store.
                              format: int64
                              type: integer
                            used:
                              description: Used is what the data took on its disk.
                              format: int64
                              type: integer
                            volume:
                              description: Volume is the handle of the volume, which
                                also names its repository. Snapshot is the handle
                                of the local copy.
                              type: string
                          required:
                          - claim
                          - form
                          - id
                          - location
                          - size
                          - snapshot
                          - store
                          - taken
                          - volume
                          type: object
                        kept:
                          description: Kept holds the volume's present data. The node
                            swaps nothing until every member has one.
                          type: string
                        snapshot:
                          type: string
                        volume:
                          type: string
                      required:
                      - snapshot
                      - volume
                      type: object
                    minItems: 1
                    type: array
                  request:
                    description: LocalReference names one object of a known namespace
                      for good.
                    properties:
                      name:
                        maxLength: 253
                        type: string
                      uid:
                        description: |-
                          UID is a type that holds unique ID values, including UUIDs.  Because we
                          don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                          intent and helps make sure that UIDs and names do not get conflated.
                        type: string
                    required:
                    - name
                    - uid
                    type: object
                required:
                - members
                - request
                type: object
              size:
                anyOf:
                - type: integer
                - type: string
                description: Size is the size wanted. Raising it grows the volume.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
              stage:
                description: 'Stage says how far the data has gone towards its user:
                  Requested, Committed or Bound.'
                type: string
            required:
            - handle
            - stage
            type: object
          status:
            description: VolumeStatus is what a node reports of a volume.
            properties:
              atomic:
                description: Atomic is set on a copy, and says whether it shows its
                  source at one instant.
                type: boolean
              conditions:
                description: Conditions has Ready, which is true if the node last
                  found the volume fit for use.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              enforced:
                description: Enforced says whether anything holds the volume to its
                  size.
                type: boolean
              epoch:
                description: Epoch rises each time that another replica takes over.
                format: int64
                type: integer
              form:
                description: Form is directory, image or block.
                type: string
              growing:
                description: Growing means that the size is reserved, but the filesystem
                  has not grown to it yet.
                type: boolean
              growthProblem:
                description: GrowthProblem says why the volume does not have the size
                  wanted.
                type: string
              incarnation:
                description: Incarnation tells this data from any other that had the
                  same handle.
                type: string
              message:
                description: Message says what is wrong and what to do.
                type: string
              path:
                description: Path is the data's directory on the node.
                type: string
              paused:
                description: Paused is how long the writers of a copy's source were
                  held still.
                type: string
              phase:
                description: Phase is Copying, Ready, Refused, Unavailable or Deleted.
                type: string
              pool:
                type: string
              poolUUID:
                type: string
              progress:
                description: Progress is the percentage of a running copy that is
                  done.
                format: int32
                type: integer
              reason:
                description: Reason names the present problem, if there is one.
                type: string
              recipe:
                description: Recipe is reported of a volume that has no PV.
                properties:
                  claimManifest:
                    description: ClaimManifest is reported of data that has been in
                      the trash.
                    type: string
                  class:
                    type: string
                  keepOwnership:
                    description: KeepOwnership means that kubelet is to apply no fsGroup
                      to the volume.
                    type: boolean
                  pathRules:
                    type: string
                  subPath:
                    type: string
                  subPathExpr:
                    type: string
                type: object
              rollback:
                description: Rollback answers the spec's.
                properties:
                  message:
                    description: Message says what the node waits for, or why it has
                      failed.
                    type: string
                  progress:
                    description: Progress is the percentage of a running copy that
                      is done.
                    format: int32
                    type: integer
                  requestUID:
                    description: RequestUID is that of the LocalPathRollback.
                    type: string
                  stage:
                    description: VolumeRollbackStage says how far a node has come.
                    type: string
                  users:
                    description: Users are the UIDs of the pods that have one of the
                      volumes mounted.
                    items:
                      description: |-
                        UID is a type that holds unique ID values, including UUIDs.  Because we
                        don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                        intent and helps make sure that UIDs and names do not get conflated.
                      type: string
                    type: array
                required:
                - requestUID
                - stage
                type: object
              size:
                anyOf:
                - type: integer
                - type: string
                description: Size is the size of the volume, or of a snapshot's source.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
              torn:
                description: Torn says why a copy is not atomic.
                type: string
              used:
                anyOf:
                - type: integer
                - type: string
                description: Used is the volume's last sampled use, reported when
                  it has changed by a twentieth.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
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
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: localpath-node
rules:
  - {apiGroups: [localpath.io], resources: [localpathvolumes, localpathsnapshots, localpathreplicas, localpathstoretasks], verbs: [list, watch]}
  - {apiGroups: [localpath.io], resources: [localpathnodes], verbs: [get, list, watch, create]}
  - {apiGroups: [localpath.io], resources: [localpathvolumes/status, localpathsnapshots/status, localpathnodes/status, localpathreplicas/status, localpathstoretasks/status], verbs: [patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  # To expand a subPathExpr.
  - {apiGroups: [""], resources: [pods, persistentvolumes], verbs: [get]}
  # To keep a pause shorter than the pods' probes allow.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
# Kubernetes adds these to its own roles: view is part of edit, and edit of admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: localpath-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  # A query changes nothing. The controller answers it about its own namespace, and deletes it.
  - {apiGroups: [localpath.io], resources: [localpathqueries], verbs: [create, get]}
  - {apiGroups: [localpath.io], resources: [localpathrequests], verbs: [get, list, watch]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshots], verbs: [get, list, watch]}
  - {apiGroups: [groupsnapshot.storage.k8s.io], resources: [volumegroupsnapshots], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: localpath-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
  - {apiGroups: [localpath.io], resources: [localpathrequests], verbs: [create, delete]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshots], verbs: [create, update, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: localpath-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: localpath-controller}
subjects:
  - {kind: ServiceAccount, namespace: localpath-system, name: localpath-controller}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: localpath-node
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: localpath-node}
subjects:
  - {kind: ServiceAccount, namespace: localpath-system, name: localpath-node}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: localpath-controller
  namespace: localpath-system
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
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: localpath-node
  namespace: localpath-system
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
---
# The controller writes the rules, which name the Secrets that are backup stores.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: localpath-stores
  namespace: localpath-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: localpath-controller
  namespace: localpath-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: localpath-controller}
subjects:
  - {kind: ServiceAccount, namespace: localpath-system, name: localpath-controller}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: localpath-node
  namespace: localpath-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: localpath-node}
subjects:
  - {kind: ServiceAccount, namespace: localpath-system, name: localpath-node}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: localpath-stores
  namespace: localpath-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: localpath-stores}
subjects:
  - {kind: ServiceAccount, name: localpath-node, namespace: localpath-system}
---
apiVersion: v1
kind: Service
metadata:
  name: localpath-drains
  namespace: localpath-system
spec:
  selector:
    app.kubernetes.io/name: localpath
    app.kubernetes.io/component: controller
  ports:
    - {name: webhook, port: 443, targetPort: 9443}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: localpath-node
  namespace: localpath-system
  labels:
    app.kubernetes.io/name: localpath
    app.kubernetes.io/component: node
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: localpath
      app.kubernetes.io/component: node
  updateStrategy:
    # No surge: kubelet refuses a second socket for one driver. Running pods do not need the driver.
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: localpath
        app.kubernetes.io/component: node
      annotations:
        # While a node is drained, its pods need the driver to unmount their volumes.
        cluster-autoscaler.kubernetes.io/enable-ds-eviction: "false"
    spec:
      serviceAccountName: localpath-node
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      # The process that ends a pause must outlive this container, and would die with its PID namespace.
      hostPID: true
      containers:
        - name: localpath
          image: localhost/localpath:0.1.0
          imagePullPolicy: IfNotPresent
          args:
            - node
            - --node-name=$(NODE_NAME)
            - --namespace=localpath-system
            - --http-address=:9808
            - --kubelet-dir=/var/lib/kubelet
            - --inline-limit=0
            - --freeze-limit=5s
            - --cgroup-root=/host/cgroup
            - --transfer-ip=$(POD_IP)
            - --transfer-port=9809
            - --transfer-rate=0
            - --pool-root=/var/lib/localpath
            - --pool-root=/mnt
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: http, containerPort: 9808}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 500m
              memory: 128Mi
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional}
            # Loop devices that are made later appear only in the host's /dev.
            - {name: dev, mountPath: /dev}
            # To pause a pod for the last pass of a snapshot.
            - {name: cgroup, mountPath: /host/cgroup}
            - {name: root-0, mountPath: "/var/lib/localpath", mountPropagation: HostToContainer}
            - {name: root-1, mountPath: "/mnt", mountPropagation: HostToContainer}
      volumes:
        - {name: kubelet, hostPath: {path: /var/lib/kubelet, type: Directory}}
        - {name: dev, hostPath: {path: /dev, type: Directory}}
        - {name: cgroup, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: root-0, hostPath: {path: "/var/lib/localpath", type: DirectoryOrCreate}}
        - {name: root-1, hostPath: {path: "/mnt", type: DirectoryOrCreate}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: localpath-controller
  namespace: localpath-system
  labels:
    app.kubernetes.io/name: localpath
    app.kubernetes.io/component: controller
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: localpath
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: localpath
        app.kubernetes.io/component: controller
    spec:
      serviceAccountName: localpath-controller
      priorityClassName: system-cluster-critical
      # A standby on another node takes over a dead node's lease long before Kubernetes notices that the node is dead.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: localpath
              app.kubernetes.io/component: controller
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - key: CriticalAddonsOnly
          operator: Exists
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - effect: NoSchedule
          key: node.kubernetes.io/disk-pressure
          operator: Exists
        - effect: NoExecute
          key: node.kubernetes.io/not-ready
          operator: Exists
          tolerationSeconds: 10
        - effect: NoExecute
          key: node.kubernetes.io/unreachable
          operator: Exists
          tolerationSeconds: 10
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: localpath
          image: localhost/localpath:0.1.0
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - --namespace=localpath-system
            - --http-address=:9808
            - --hostname-affinity=auto
            - --guard-scale-down=true
            - --webhook-port=9443
            - --on-drain=auto
            - --template-capacity=0
          ports:
            - {name: http, containerPort: 9808}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: localpath-drains
webhooks:
  - name: drains.localpath.io
    admissionReviewVersions: [v1]
    # Without the webhook a pod is down while its data moves, but the guard pod still holds the drain.
    failurePolicy: Ignore
    timeoutSeconds: 3
    sideEffects: NoneOnDryRun
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}
    clientConfig:
      service: {namespace: localpath-system, name: localpath-drains, path: /evictions}
  # This refuses nothing. It sees that a node has its guard pod before a drain lists its pods.
  - name: cordons.localpath.io
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    timeoutSeconds: 3
    sideEffects: NoneOnDryRun
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
    matchConditions:
      - {name: cordon, expression: "has(object.spec.unschedulable) && !has(oldObject.spec.unschedulable)"}
    clientConfig:
      service: {namespace: localpath-system, name: localpath-drains, path: /cordons}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: csi.localpath.io
spec:
  attachRequired: false
  podInfoOnMount: true
  volumeLifecycleModes: [Persistent, Ephemeral]
  fsGroupPolicy: File
  seLinuxMount: false
  storageCapacity: true
---
# The same driver under a second name, for volumes that stand in for hostPath PVs: kubelet applies no fsGroup to them.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: hostpath.csi.localpath.io
spec:
  attachRequired: false
  podInfoOnMount: true
  volumeLifecycleModes: [Persistent]
  fsGroupPolicy: None
  seLinuxMount: false
  storageCapacity: false
