# Holds the last release's moves in their states, by refusing each one's next write. A move goes by its claim's name.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: hold-transfers}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [localpath.io], apiVersions: [v1], resources: [localpathtransfers], operations: [CREATE, UPDATE]}
  matchConditions:
    - {name: of-a-move, expression: has(object.spec.move)}
  variables:
    - {name: move, expression: object.spec.move.request.name}
  validations:
    - expression: "!variables.move.endsWith('.planned-move')"
    - expression: "!(variables.move.endsWith('.committed-move') && object.spec.step == 'Fence')"
    - expression: "!(variables.move.endsWith('.fenced-move') && object.spec.step == 'Serve')"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: hold-transfers}
spec: {policyName: hold-transfers, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: hold-pvs}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumes], operations: [CREATE]}
  matchConditions:
    - {name: replacing, expression: "has(object.metadata.annotations) && 'localpath.io/replacement' in object.metadata.annotations"}
  validations:
    - expression: "!(object.spec.claimRef.name in ['switching', 'returning'])"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: hold-pvs}
spec: {policyName: hold-pvs, validationActions: [Deny]}
