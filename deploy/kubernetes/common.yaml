# What every pod has. Kustomize merges it into each workload, whatever this one's kind and name.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      # For a service called ndr, Kubernetes would otherwise set NDR_PORT.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # Pods take turns, and only the first finds anything to do.
        - name: migrate
          image: ndr
          args: [migrate]
          envFrom: [configMapRef: {name: ndr}, secretRef: {name: ndr}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      containers:
        - name: ndr
          image: ndr
          envFrom: [configMapRef: {name: ndr}, secretRef: {name: ndr}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
