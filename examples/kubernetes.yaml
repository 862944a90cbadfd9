# Two pods, of which one runs the command:  kubectl apply --filename examples/kubernetes.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tenure
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenure
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenure
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tenure
subjects:
  - kind: ServiceAccount
    name: tenure
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: report
spec:
  replicas: 2
  selector:
    matchLabels: {app: report}
  template:
    metadata:
      labels: {app: report}
    spec:
      serviceAccountName: tenure
      # Longer than --stop-timeout, so that the lease is released and the standby starts at once.
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: report}
      containers:
        - name: report
          # Built from packaging/Containerfile, with your program added. Its entry point is `tenure`.
          image: registry.example.com/report:1
          args:
            - run
            - report
            - --store=kubernetes://
            - --stop-timeout=20s
            - --
            - sh
            - -c
            - while echo "reporting with token $TENURE_TOKEN"; do sleep 10; done
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
