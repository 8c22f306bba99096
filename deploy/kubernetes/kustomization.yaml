# `kubectl apply --kustomize deploy/kubernetes`. PostgreSQL, the broker, Kafka and the bucket are yours to bring, and
# the secret "ndr" holds their passwords: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ndr

resources: [workers.yaml, roles.yaml, web.yaml, scaling.yaml]

images:
  - {name: ndr, newName: registry.example/ndr, newTag: 0.3.0}

configMapGenerator:
  - name: ndr
    literals:
      - NDR_KAFKA=kafka.example:9092
      - NDR_BLOB_URL=s3://ndr-blobs
      - AWS_REGION=us-east-1

patches:
  - path: common.yaml
    target: {kind: Deployment}
  - path: common.yaml
    target: {kind: StatefulSet}
