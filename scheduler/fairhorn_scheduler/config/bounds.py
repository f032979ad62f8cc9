"""How large a configuration may be. Counts are for the whole file unless they say otherwise."""

MAX_BYTES = 4 * 1024 * 1024
MAX_YAML_DEPTH = 200
MAX_YAML_VALUES = 500_000  # with aliases expanded
CHARACTERS_PER_VALUE = 32  # long text counts as several values, or aliases could multiply it freely
MAX_YAML_DIRECTIVES = 100
MAX_PARTITIONS = 256
MAX_QUEUES = 20_000
MAX_QUEUE_DEPTH = 64  # root is the first level
MAX_PROPERTIES = 128  # on one queue, inherited ones included
MAX_LIMIT_NAMES = 50_000
MAX_RULES = 1_000  # parent rules included
MAX_RULE_DEPTH = 16
MAX_PATTERNS = 500
MAX_PATTERN_CHARACTERS = 16_384
MAX_PATTERN_MEMORY = 256 * 1024  # of one pattern, compiled
MAX_PROBLEMS = 1_000
