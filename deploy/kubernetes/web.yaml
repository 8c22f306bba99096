# The dashboard, the API and the metrics. Put an ingress with TLS before the service, and set NDR_PUBLIC_URL.
apiVersion: apps/v1
kind: Deployment
metadata: {name: ndr-web}
spec:
  replicas: 1
  selector: {matchLabels: {app: ndr-web}}
  template:
    metadata: {labels: {app: ndr-web}}
    spec:
      containers:
        - name: ndr
          args: [run, web]
          ports: [{name: http, containerPort: 8470}]
          resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 4Gi}}
          # Not /readyz, which speaks for the whole monitor: the metrics must stay reachable while a worker is missing.
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 60}
          readinessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5, failureThreshold: 6}
---
apiVersion: v1
kind: Service
metadata:
  name: ndr-web
  annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8470"}
spec:
  selector: {app: ndr-web}
  ports: [{name: http, port: 8470, targetPort: http}]
