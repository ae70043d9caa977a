apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: changes
spec:
  serviceName: changes
  replicas: 4  # pinned.py says how to change it.
  podManagementPolicy: Parallel
  minReadySeconds: 10  # In a rollout, time for each pod to be back in the group.
  selector:
    matchLabels: {app: changes}
  template:
    metadata:
      labels: {app: changes}
    spec:
      containers:
        - name: service
          image: your-image
          command: [python, pinned.py]
          env:
            - {name: KAFKA, value: "kafka:9092"}
            - {name: TOPIC, value: changes}
            - {name: REPLICAS, value: "4"}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
