# Four pods that start together or not at all. Needs only `fairhorn kube`.
apiVersion: batch/v1
kind: Job
metadata:
  name: together
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    metadata:
      annotations:
        fairhorn/gang-min: "4"
    spec:
      schedulerName: fairhorn
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sh, -c, "echo member $JOB_COMPLETION_INDEX; sleep 30"]
          resources:
            requests: {cpu: 100m}
