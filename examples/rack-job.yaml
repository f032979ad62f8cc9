# Sixteen pods that start together in one rack, in rank order. Needs `fairhorn kube`, and nodes with that label.
apiVersion: batch/v1
kind: Job
metadata:
  name: one-rack
spec:
  completionMode: Indexed
  completions: 16
  parallelism: 16
  template:
    metadata:
      annotations:
        fairhorn/gang-min: "16"
        fairhorn/required-topology: cloud.google.com/gce-topology-subblock
    spec:
      schedulerName: fairhorn
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sh, -c, "echo member $JOB_COMPLETION_INDEX; sleep 30"]
          resources:
            requests: {cpu: "1"}
