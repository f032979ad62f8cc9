apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.fairhorn.io
spec:
  group: fairhorn.io
  scope: Cluster
  # Volcano has a kind of the same name, so the short name is the one that is always ours.
  names: {kind: Queue, listKind: QueueList, plural: queues, singular: queue, shortNames: [fhq]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Guaranteed, type: string, jsonPath: .status.summary.guaranteed}
        - {name: Max, type: string, jsonPath: .status.summary.max}
        - {name: Used, type: string, jsonPath: .status.summary.used}
        - {name: Borrowed, type: string, jsonPath: .status.summary.borrowed}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Waiting, type: integer, jsonPath: .status.waiting}
        - {name: Budget left, type: string, jsonPath: .status.budget.summary, priority: 1}
        - {name: Path, type: string, jsonPath: .spec.path, priority: 1}
        - {name: Scheduler, type: string, jsonPath: .spec.scheduler, priority: 1}
      schema:
        openAPIV3Schema:
          description: A queue's limits and usage. Fairhorn writes it; queues are configured in queues.yaml.
          type: object
          properties:
            spec:
              type: object
              properties:
                scheduler: {type: string, description: The first name of the scheduler that has the queue.}
                path: {type: string, description: The queue's full path.}
            status:
              type: object
              properties:
                resources:
                  description: Each resource that has a limit or is in use, in name order. Amounts are quantities.
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                      guaranteed: {type: string}
                      max: {type: string, description: "Absent if the queue sets none. For root, the nodes' total."}
                      used: {type: string, description: Includes the borrowed part and gangs' placeholders.}
                      borrowed: {type: string, description: The usage above the guarantee.}
                summary:
                  description: The same amounts as text, for the columns of kubectl get.
                  type: object
                  properties:
                    guaranteed: {type: string}
                    max: {type: string}
                    used: {type: string}
                    borrowed: {type: string}
                budget:
                  description: The queue's own, which covers all below it. Amounts are resource-hours, such as 12.5h.
                  type: object
                  properties:
                    period: {type: string, description: "day, week or month, in UTC."}
                    renewsAt: {type: string, format: date-time}
                    resources:
                      type: array
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string}
                          total: {type: string}
                          spent: {type: string}
                          promised: {type: string, description: The rest of the runtimes that work has declared.}
                          left: {type: string}
                    summary: {type: string, description: "What is left, for a column of kubectl get."}
                running: {type: integer, format: int64, description: Pods and placeholders that have a node.}
                waiting: {type: integer, format: int64, description: Pods and placeholders that are in line.}
