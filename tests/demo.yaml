# The database of demo.sh. Its image is made there, from Debian's PostgreSQL.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
spec:
  serviceName: db
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: main
          image: localhost/postgres:debian
          command: [sh, -ec, '[ -e "$PGDATA" ] || initdb --auth=trust --no-locale; exec postgres -k /tmp -c listen_addresses= -c jit=off']
          env:
            - {name: PGDATA, value: /data/pgdata}
            - {name: PGHOST, value: /tmp}
          readinessProbe:
            exec: {command: [pg_isready]}
            periodSeconds: 1
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        storageClassName: localpath
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
