# Three hosts on a NATS cluster that you already have. docs/deploying.md has the steps, and makes the secret.

apiVersion: apps/v1
kind: Deployment
metadata:
  name: wasmark
spec:
  replicas: 3
  # A new host is ready before an old one hands its pipelines over.
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  selector:
    matchLabels: {app.kubernetes.io/name: wasmark}
  template:
    metadata:
      labels: {app.kubernetes.io/name: wasmark}
    spec:
      # A host needs up to 25 s after SIGTERM to hand its pipelines over.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: wasmark}
      containers:
        - name: wasmark
          image: wasmark # the image of the Dockerfile beside this file, under the name that you push it as
          args: [serve]
          env:
            - {name: WASMARK_NATS, value: "nats://nats:4222"}
            - {name: WASMARK_LISTEN, value: ":8470"}
            - {name: WASMARK_API_TOKENS, value: /etc/wasmark/tokens.yaml}
            - {name: WASMARK_CACHE_DIR, value: /var/lib/wasmark/cache}
          ports:
            - {name: http, containerPort: 8470}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          # The host keeps below nine tenths of the limit by moving state to disk.
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: secrets, mountPath: /etc/wasmark, readOnly: true}
            - {name: cache, mountPath: /var/lib/wasmark}
            - {name: tmp, mountPath: /tmp}
      # A host's disk holds only caches. All that lasts is in JetStream.
      volumes:
        - {name: secrets, secret: {secretName: wasmark}}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: wasmark
  labels: {app.kubernetes.io/name: wasmark}
spec:
  selector: {app.kubernetes.io/name: wasmark}
  ports:
    - {name: http, port: 8470, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: wasmark
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: wasmark}
