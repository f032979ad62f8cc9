image:
  # No image is published: build one from the Dockerfile, push it, and name it here.
  repository: ""
  # Empty for the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The schedulerNames to answer to. Add yunikorn to take over its pods.
names: [fairhorn]

# queues.yaml, as text or as YAML. With this and `settings` empty, the chart leaves the
# yunikorn-configs ConfigMap to you; with no ConfigMap at all, each namespace is a queue.
queues: ""
# Other keys of that ConfigMap, such as admissionController.filtering.processNamespaces.
settings: {}
# Where that ConfigMap is. Empty for the release's namespace.
configNamespace: ""

logLevel: info

scheduler:
  replicas: 2
  # A label selector for the nodes that this scheduler owns. Empty for all.
  ownedNodes: ""
  # The kinds of PodGroup that it may read and write. Leave out one that another scheduler serves.
  podGroups: [scheduler-plugins, volcano, kubernetes]
  # Create gangs' placeholders as pods, so that an autoscaler sees them.
  placeholderPods: false
  # Make each Job or other controller an application, where its pods name none.
  applicationPerWorkload: false
  # The node labels of the network, widest first. Those of GKE, AWS and NVIDIA need not be listed.
  topologyLevels: []
  # Take a pod's user from user.info. Safe only behind an admission webhook.
  trustUserAnnotation: false
  # Write nothing, and log what would happen. The service account gets no right to write.
  observe: false
  http:
    # A Secret whose key `tokens` guards the page and REST; metrics need none. Empty to have one made.
    tokenSecret: ""
    # Let anyone on the cluster's network read them.
    insecure: false
  extraArgs: []
  resources:
    requests: {cpu: 500m, memory: 512Mi}

# Where ended applications, evictions and use are kept. With neither `secret` nor `claim` they are in the
# leader's memory, and budgets and past shares start from zero with each leader.
history:
  # A Secret with a postgresql:// URL under `secretKey`.
  secret: ""
  secretKey: uri
  # Or a PersistentVolumeClaim for a SQLite file. It needs scheduler.replicas: 1.
  claim: ""
  # Such as 90d, or forever.
  retention: 400d

# The API behind `kubectl fairhorn explain`. A cluster can have one, and while the API server cannot
# reach it, namespaces cannot finish being deleted.
visibility:
  # Null to have it unless crds.queues is off, as in a second release, or scheduler.observe is on.
  enabled: null
  # The API server calls the scheduler's pods here. Firewalls before private clusters tend to allow this port.
  port: 10250
  # As webhook.certManagerIssuer.
  certManagerIssuer: {}

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # For both, so that your Prometheus selects them. Such as {release: kube-prometheus-stack}.
  labels: {}
  longWaitSeconds: 21600
  # Alert when this share of a resource has been idle on reserved nodes for an hour.
  idleShare: 0.05
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false

training:
  enabled: false
  replicas: 1
  # scheduler-plugins, volcano or none.
  podGroups: scheduler-plugins
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}

webhook:
  enabled: false
  replicas: 2
  # What the API server does while the webhook is down. Empty for Ignore, or with
  # scheduler.trustUserAnnotation for Fail. Fail leaves out kube-system and the release's namespace.
  failurePolicy: ""
  # A cert-manager issuerRef, such as {kind: ClusterIssuer, name: internal}. Empty to have Helm make
  # a certificate that lasts ten years and is kept across upgrades.
  certManagerIssuer: {}
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}

# The CRDs to install. All but the first are other projects' kinds: leave them off where those
# projects are installed. Uninstalling the chart keeps them, and with them your jobs.
crds:
  queues: true
  trainingJobs: false
  schedulerPluginsPodGroups: false
  volcanoPodGroups: false

# Renew Leases at the API server's priority level for leader election.
createFlowSchema: true
# Unless priorityClassName is set, make a class above every workload's for the chart's pods.
createPriorityClass: true

# For all of the chart's pods.
priorityClassName: ""
nodeSelector: {}
tolerations: []
podAnnotations: {}
# OpenShift assigns its own: set this to null there.
runAsUser: 65532
