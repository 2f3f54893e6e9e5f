# A StatefulSet, so that each replica keeps its name and its downloaded weights. The autoscaler sets the count.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: replica
spec:
  serviceName: replicas
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: swimbird}
  template:
    metadata:
      labels: {app.kubernetes.io/name: swimbird}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      # Longer than the server's drain.
      terminationGracePeriodSeconds: 320
      automountServiceAccountToken: false
      # Otherwise the service `swimbird` sets SWIMBIRD_PORT=tcp://..., which the server reads as its --port.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: server
          image: swimbird
          env:
            - name: SWIMBIRD_API_KEY
              valueFrom:
                secretKeyRef: {name: swimbird, key: api-key}
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: swimbird, key: hf-token, optional: true}
          ports:
            - {name: http, containerPort: 8000}
          resources:
            requests: {cpu: "4", memory: 12Gi}
            limits: {memory: 24Gi, nvidia.com/gpu: "1"}
          # An hour to download and load. The other probes begin once this one has passed.
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            failureThreshold: 720
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /cache}
            - {name: temporary, mountPath: /tmp}
      # A video is decoded from a temporary file.
      volumes:
        - {name: temporary, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: models
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 40Gi}
---
# Headless: it gives each pod the name by which the proxy knows it.
apiVersion: v1
kind: Service
metadata:
  name: replicas
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: swimbird}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: replica
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: swimbird}
