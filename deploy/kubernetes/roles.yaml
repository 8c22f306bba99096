# The light roles. They have no liveness probe: each waits out an outage by itself, and a restart would not end one.
apiVersion: apps/v1
kind: Deployment
metadata: {name: ndr-dispatcher}
spec:
  replicas: 1
  selector: {matchLabels: {app: ndr-dispatcher}}
  template:
    metadata: {labels: {app: ndr-dispatcher}}
    spec:
      containers:
        - name: ndr
          args: [run, dispatcher]
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 512Mi}}
          readinessProbe: {exec: {command: [ndr, health, dispatcher]}, periodSeconds: 30, timeoutSeconds: 20}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ndr-bridge}
spec:
  replicas: 1
  selector: {matchLabels: {app: ndr-bridge}}
  template:
    metadata: {labels: {app: ndr-bridge}}
    spec:
      containers:
        - name: ndr
          args: [run, bridge]
          resources: {requests: {cpu: 500m, memory: 256Mi}, limits: {memory: 2Gi}}
          readinessProbe: {exec: {command: [ndr, health, bridge]}, periodSeconds: 30, timeoutSeconds: 20}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ndr-relay}
spec:
  replicas: 1
  selector: {matchLabels: {app: ndr-relay}}
  template:
    metadata: {labels: {app: ndr-relay}}
    spec:
      containers:
        - name: ndr
          args: [run, relay]
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 512Mi}}
          readinessProbe: {exec: {command: [ndr, health, relay]}, periodSeconds: 30, timeoutSeconds: 20}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ndr-fetcher}
spec:
  replicas: 1
  selector: {matchLabels: {app: ndr-fetcher}}
  template:
    metadata: {labels: {app: ndr-fetcher}}
    spec:
      containers:
        - name: ndr
          args: [run, fetcher]
          resources: {requests: {cpu: 500m, memory: 256Mi}, limits: {memory: 2Gi}}
          readinessProbe: {exec: {command: [ndr, health, fetcher]}, periodSeconds: 30, timeoutSeconds: 20}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ndr-notifier}
spec:
  replicas: 1
  selector: {matchLabels: {app: ndr-notifier}}
  template:
    metadata: {labels: {app: ndr-notifier}}
    spec:
      containers:
        - name: ndr
          args: [run, notifier]
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 2Gi}}
          readinessProbe: {exec: {command: [ndr, health, notifier]}, periodSeconds: 30, timeoutSeconds: 20}
