# Two servers on a Postgres of yours, for Kubernetes 1.30 or later. docs/operations.md has the steps.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tracedock
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: tracedock
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tracedock
    spec:
      automountServiceAccountToken: false
      # The Service would add variables named TRACEDOCK_*, which is how flags are set.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tracedock
      containers:
        - name: tracedock
          # Build deploy/Dockerfile, push it to your registry, and name it here.
          image: tracedock:0.1.0
          args: [serve, --log-format=json]
          env:
            - name: TRACEDOCK_DATABASE
              valueFrom:
                secretKeyRef: { name: tracedock, key: database }
            - name: TRACEDOCK_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: { name: tracedock, key: admin-token }
          ports:
            - name: http
              containerPort: 8470
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          lifecycle:
            # The server stops listening at once, and the Service takes a moment to leave it out.
            preStop:
              sleep: { seconds: 5 }
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: scratch
              mountPath: /tmp
      volumes:
        # Uploads wait here, and can be larger than memory.
        - name: scratch
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: tracedock
spec:
  selector:
    app.kubernetes.io/name: tracedock
  ports:
    - name: http
      port: 8470
      targetPort: http
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tracedock
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: tracedock
