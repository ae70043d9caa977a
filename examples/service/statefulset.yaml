apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: changes
spec:
  serviceName: changes
  replicas: 3  # Change REPLICAS below with it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: changes}
  template:
    metadata:
      labels: {app: changes}
    spec:
      # Long enough for the slowest handler and the last commit. A pod that is back within the
      # session timeout, 45 s, gets its partitions again without a rebalance.
      terminationGracePeriodSeconds: 60
      containers:
        - name: service
          image: your-image
          command: [python, service.py]
          env:
            - {name: KAFKA, value: "kafka:9092"}
            - {name: TOPIC, value: changes}
            - {name: REPLICAS, value: "3"}
            - {name: PROBES, value: /tmp}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          # A rolling update goes on only when the new pod is in the group.
          readinessProbe:
            exec: {command: [sh, -c, 'find "$PROBES/ready" -newermt "-10 seconds" | grep -q .']}
            periodSeconds: 2
          livenessProbe:
            exec: {command: [sh, -c, 'find "$PROBES/alive" -newermt "-60 seconds" | grep -q .']}
            initialDelaySeconds: 60
