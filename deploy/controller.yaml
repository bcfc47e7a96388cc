apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: reins-controller
spec:
  # Any number will do. Each has a volume of its own for its ledger.
  replicas: 1
  serviceName: reins-controller
  selector:
    matchLabels: { app.kubernetes.io/name: reins-controller }
  template:
    metadata:
      labels: { app.kubernetes.io/name: reins-controller }
    spec:
      serviceAccountName: reins-controller
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: controller
          image: reins
          args:
            - controller
            - runner_type=k8s
            - agl_server.url=http://reins-gateway:8080
            - k8s_runner.namespace=$(NAMESPACE)
            - --state=/state/reins
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: { fieldPath: metadata.namespace }
            - name: REINS_KEY
              valueFrom:
                secretKeyRef: { name: reins, key: key }
          resources:
            requests: { cpu: 200m, memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: state, mountPath: /state }
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 1Gi }
