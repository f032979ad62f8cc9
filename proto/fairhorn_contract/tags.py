"""The names of node attributes and of tags. docs/constraints.md and docs/protocol.md say what each means."""

# Node attributes
NODE_PARTITION = "si/node-partition"
NODE_TYPE = "yunikorn.apache.org/nodeType"
NODE_ID = "fairhorn/node-id"
TAINTS = "fairhorn/taints"
SOFT_TAINTS = "fairhorn/soft-taints"
INVENTORY = "fairhorn/inventory"
HOSTNAME = "si/hostname"
RACK_NAME = "si/rackname"
INSTANCE_TYPE = "si/instance-type"
MODEL_SUFFIX = ".product"  # after the name of a resource, as in nvidia.com/gpu.product

# Tags of an ask or allocation
CREATION_TIME = "creationTime"
FOREIGN = "foreign"
REQUIRED_NODE = "yunikorn.apache.org/requiredNode"
CONSTRAINTS = "fairhorn/constraints"
PREFERENCES = "fairhorn/preferences"
FRACTION = "fairhorn/fraction"
CLAIMS = "fairhorn/claims"
DEVICES = "fairhorn/devices"
GRANTS = "fairhorn/grants"
MAX_RUNTIME = "fairhorn/max-runtime"
GRACE_PERIOD = "fairhorn/grace-period"
STARTED_AT = "fairhorn/started-at"
OPEN_ENDED = "fairhorn/open-ended"
STOPPING = "fairhorn/stopping"
EVICT = "fairhorn/evict"
PREEMPT = "fairhorn/preempt"
PARTS = "fairhorn/parts"
RANK = "fairhorn/rank"
POD_NAMESPACE = "kubernetes.io/meta/namespace"
POD_NAME = "kubernetes.io/meta/podName"
POD_LABEL_PREFIX = "kubernetes.io/label/"

# Tags of an application
APPLICATION_CREATION_TIME = "yunikorn.apache.org/creationTime"
FORCE_CREATE = "application.create.force"
GANG_MIN = "fairhorn/gang-min"
TOPOLOGY = "fairhorn/topology"
MIN_RESOURCES = "fairhorn/min-resources"
ADMITTED = "fairhorn/admitted"
REPLACES = "fairhorn/replaces"
APPLICATION_PRIORITY = "fairhorn/priority"
OVERRIDE = "fairhorn/override"
NAMESPACE = "namespace"
NAMESPACE_PARENT_QUEUE = "namespace.parentqueue"
NAMESPACE_QUOTA = "namespace.resourcequota"
NAMESPACE_GUARANTEED = "namespace.resourceguaranteed"
NAMESPACE_MAX_APPLICATIONS = "namespace.resourcemaxapps"

# Values
TRUE = "true"  # of OPEN_ENDED, STOPPING and FORCE_CREATE
LAST = "last"  # of EVICT
NEVER = "never"  # of EVICT and PREEMPT
UNLIMITED = "unlimited"  # of NODE_TYPE
