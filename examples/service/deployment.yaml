apiVersion: apps/v1
kind: Deployment
metadata:
  name: changes
spec:
  # No `replicas`: the autoscaler below sets it.
  strategy:
    rollingUpdate: {maxUnavailable: 0}  # An old pod goes only when a new one is in the group.
  selector:
    matchLabels: {app: changes}
  template:
    metadata:
      labels: {app: changes}
    spec:
      terminationGracePeriodSeconds: 30  # A hand-over waits for at most 20 s.
      containers:
        - name: service
          image: your-image
          command: [python, service.py]
          env:
            - {name: KAFKA, value: "kafka:9092"}
            - {name: TOPIC, value: changes}
            - {name: PROBES, value: /tmp}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
          readinessProbe:
            exec: {command: [sh, -c, 'find "$PROBES/ready" -newermt "-10 seconds" | grep -q .']}
            periodSeconds: 2
          livenessProbe:
            exec: {command: [sh, -c, 'find "$PROBES/alive" -newermt "-60 seconds" | grep -q .']}
            initialDelaySeconds: 60
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: changes
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: changes}
  minReplicas: 2
  maxReplicas: 12  # The topic's partitions. A pod beyond them would get none.
  # If your handler mostly waits, scale on the group's lag instead.
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
