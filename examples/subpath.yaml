# The pod's directory comes from its annotation, and stays the same for the pod's whole life.
# With subPathExpr under volumeMounts instead, a restarted container would follow an edit of the annotation.
#
#   kubectl annotate pod tenant --overwrite dir=red
#   kubectl exec tenant -- rm /tmp/alive       # the liveness probe then restarts the container
#   kubectl exec tenant -- cat /data/started   # once it is back: blue and red, in one file
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tenants
  annotations:
    localpath.io/sub-path-expr: tenants/$(DIR)
spec:
  storageClassName: localpath
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 128Mi}
---
apiVersion: v1
kind: Pod
metadata:
  name: tenant
  annotations:
    dir: blue
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: busybox:1.37
      command: [sh, -c, 'echo "$DIR" >>/data/started; touch /tmp/alive; exec sleep 2147483647']
      env:
        - name: DIR
          valueFrom:
            fieldRef: {fieldPath: "metadata.annotations['dir']"}
      livenessProbe:
        exec: {command: [test, -e, /tmp/alive]}
        initialDelaySeconds: 2
        periodSeconds: 2
        timeoutSeconds: 10
        failureThreshold: 1
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: tenants}
