# The shared service: see docs/service.md. Apply trainsleuth-reader.yaml and create the Secret first.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trainsleuth
  namespace: trainsleuth
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trainsleuth-service
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trainsleuth-reader}
subjects:
  - {kind: ServiceAccount, name: trainsleuth, namespace: trainsleuth}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trainsleuth
  namespace: trainsleuth
spec:
  replicas: 2
  selector:
    matchLabels: {app: trainsleuth}
  template:
    metadata:
      labels: {app: trainsleuth}
    spec:
      serviceAccountName: trainsleuth
      enableServiceLinks: false
      terminationGracePeriodSeconds: 70
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          # Any Python 3.11 image with trainsleuth installed.
          image: registry.example.com/trainsleuth:0.1.0
          command: [trainsleuth, serve, --http]
          args:
            - --host=0.0.0.0
            - --platform=kubernetes
            - --allowed-host=trainsleuth.trainsleuth.svc
            - --allowed-namespace=research
          env:
            - name: TRAINSLEUTH_HTTP_TOKEN
              valueFrom:
                secretKeyRef: {name: trainsleuth, key: token}
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: trainsleuth
  namespace: trainsleuth
spec:
  selector: {app: trainsleuth}
  ports:
    - {name: http, port: 8000, targetPort: http}
