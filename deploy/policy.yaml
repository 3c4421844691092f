# Generated from deploy/chart by make generate. Do not edit.
---
# While there is a backup store, the controller keeps a policy that guards this namespace, and that outlasts an uninstall.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: localpath-store-guard
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [localpath-stores]
    verbs: [create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: localpath-store-guard
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: localpath-store-guard}
subjects:
  - {kind: ServiceAccount, name: localpath-controller, namespace: localpath-system}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: localpath-node
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [localpath.io], apiVersions: ["*"], operations: ["*"], resources: ["*/*"]}
  matchConditions:
    - name: from-a-node
      expression: request.userInfo.username == "system:serviceaccount:localpath-system:localpath-node"
  variables:
    - name: node
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"][0].orValue("")
    - name: before
      expression: 'oldObject == null ? {} : dyn(oldObject).?status.orValue({})'
    - name: after
      expression: 'object == null ? {} : dyn(object).?status.orValue({})'
    - name: owns
      expression: oldObject != null && dyn(oldObject).?spec.?nodeName.orValue("") == variables.node
    - name: announces
      expression: request.operation == "CREATE" && size(dyn(object).?spec.orValue({})) == 0 && !has(object.metadata.finalizers)
    # A node that finds an id on its disks may ask for it, and change nothing else.
    - name: applies
      expression: >-
        request.operation == "UPDATE" &&
        variables.after.all(k, k == "applicants" || (k in variables.before && variables.before[k] == variables.after[k])) &&
        variables.before.all(k, k == "applicants" || k in variables.after) &&
        variables.after[?"applicants"].orValue([]).filter(a, a.nodeName != variables.node) ==
        variables.before[?"applicants"].orValue([]).filter(a, a.nodeName != variables.node)
  validations:
    - expression: variables.node != ""
      message: the token is not that of a pod on a node
    - expression: variables.owns || (request.resource.resource == "localpathnodes" && (variables.announces || variables.applies))
      messageExpression: '"node " + variables.node + " may change only its own objects"'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: localpath-controller
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: from-the-controller
      expression: request.userInfo.username == "system:serviceaccount:localpath-system:localpath-controller"
  variables:
    - name: labels
      expression: '[oldObject, object].map(o, o.metadata.?labels.orValue({}))'
    - name: annotations
      expression: '[oldObject, object].map(o, o.metadata.?annotations.orValue({}))'
    - name: specs
      expression: '[oldObject, object].map(o, dyn(o).?spec.orValue({}))'
    - name: cordoned
      expression: variables.specs.map(spec, spec.?unschedulable.orValue(false))
    - name: marked
      expression: variables.annotations.map(side, "localpath.io/cordoned" in side)
    - name: ours
      expression: '["localpath.io/cordoned", "localpath.io/scale-down-guard", "cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"]'
  validations:
    - expression: >-
        variables.specs.all(side, side.all(k, k == "unschedulable" || variables.specs[0][?k] == variables.specs[1][?k])) &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        dyn(object.metadata).?ownerReferences == dyn(oldObject.metadata).?ownerReferences &&
        variables.labels.all(side, side.all(k, k == "topology.localpath.io/node" || variables.labels[0][?k] == variables.labels[1][?k])) &&
        variables.annotations.all(side, side.all(k, k in variables.ours || variables.annotations[0][?k] == variables.annotations[1][?k]))
      message: the controller may change only localpath's label, its cordon and the autoscalers' annotations
    # The mark is set along with a cordon, and only a cordon that has it can be lifted.
    - expression: >-
        (variables.cordoned[0] == variables.cordoned[1] && variables.marked[0] == variables.marked[1]) ||
        (!variables.cordoned[0] && variables.cordoned[1] && variables.marked[1]) ||
        (variables.marked[0] && !variables.cordoned[1] && !variables.marked[1])
      message: the controller may change only a cordon that is marked as its own
---
# This namespace admits privileged pods, so the controller may make none but a guard.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: localpath-guard
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: from-the-controller
      expression: request.userInfo.username == "system:serviceaccount:localpath-system:localpath-controller"
  validations:
    - expression: >-
        object.spec.?serviceAccountName.orValue("default") == "default" && !has(object.spec.initContainers) && !has(object.spec.volumes) &&
        !object.spec.?hostPID.orValue(false) && !object.spec.?hostIPC.orValue(false) && !object.spec.?hostNetwork.orValue(false) &&
        object.spec.containers.all(c, !c.?securityContext.?allowPrivilegeEscalation.orValue(true) &&
        !c.?securityContext.?privileged.orValue(false) && size(c.?securityContext.?capabilities.?add.orValue([])) == 0)
      message: the controller may make only a pod with no privilege, volume or account
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: localpath-node
spec:
  policyName: localpath-node
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: localpath-controller
spec:
  policyName: localpath-controller
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: localpath-guard
spec:
  policyName: localpath-guard
  validationActions: [Deny]
