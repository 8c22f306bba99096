# Workers that match the stream. They hold no part of the archive, so they come and go at little cost: see scaling.yaml.
apiVersion: apps/v1
kind: Deployment
metadata: {name: ndr-worker}
spec:
  selector: {matchLabels: {app: ndr-worker}}
  template:
    metadata: {labels: {app: ndr-worker}}
    spec:
      containers:
        - name: ndr
          args: [run, worker]
          env:
            - {name: NDR_WORKERS, value: "2"} # As many as the cores requested. The default is all of the node's.
            - {name: NDR_ARCHIVE_PART, value: none}
          resources: {requests: {cpu: 2, memory: 2Gi}, limits: {memory: 6Gi}}
          readinessProbe: {exec: {command: [ndr, health, worker]}, periodSeconds: 30, timeoutSeconds: 20}
---
# The worker that also searches the archive for new works. Its volume spares it building the index at each start.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: ndr-archive}
spec:
  replicas: 1
  serviceName: ndr-archive
  selector: {matchLabels: {app: ndr-archive}}
  template:
    metadata: {labels: {app: ndr-archive}}
    spec:
      containers:
        - name: ndr
          args: [run, worker]
          env:
            - {name: NDR_WORKERS, value: "2"} # As many as the cores requested. The default is all of the node's.
            - {name: NDR_ARCHIVE_PART, value: 1/1}
          volumeMounts: [{name: index, mountPath: /var/lib/ndr}]
          resources: {requests: {cpu: 2, memory: 4Gi}, limits: {memory: 12Gi}}
          readinessProbe: {exec: {command: [ndr, health, worker]}, periodSeconds: 30, timeoutSeconds: 20}
  volumeClaimTemplates:
    - metadata: {name: index}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 50Gi}}}
