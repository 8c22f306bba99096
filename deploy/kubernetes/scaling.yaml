# Scales the workers on the backlog: pending jobs, and the messages that wait in Kafka. It needs KEDA in the cluster.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: ndr-worker}
spec:
  scaleTargetRef: {name: ndr-worker}
  minReplicaCount: 0 # ndr-archive takes a trickle alone.
  maxReplicaCount: 10 # Each takes up to 15 connections to PostgreSQL.
  pollingInterval: 15
  triggers:
    - type: metrics-api
      metadata:
        url: http://ndr-web.ndr.svc:8470/metrics
        format: prometheus
        valueLocation: ndr_backlog
        targetValue: "5000" # For each pod: about as long at work as a new pod takes to start.
        activationTargetValue: "2500"
