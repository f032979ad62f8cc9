"""What the server refuses to exceed. docs/operations.md lists these beside the core's own."""

from fairhorn_contract.bounds import MAX_NAME_CHARACTERS

MIB = 2**20

REQUEST_BYTES = 16 * MIB
REQUEST_ITEMS = 1_000_000
NAME_CHARACTERS = MAX_NAME_CHARACTERS
# Of the fields that come back with each placement: the resources and the task group. Also of a
# name that comes back with a rejection.
ECHOED_BYTES = 64 * 1024
APPLICATION_NAMES_BYTES = 512 * 1024  # its user, groups and queue name
REGISTRATION_DETAILS_BYTES = MIB
RESOURCE_MANAGERS = 256
STREAMS = 2048
STREAMS_PER_KIND = 32  # for one resource manager
TOKEN_FILE_BYTES = MIB
PAGE_ITEMS = 1000
DRY_RUN_ASKS = 10_000

# A response is closed once it passes this, which leaves room for any one item below gRPC's default 4 MiB.
RESPONSE_BYTES = MIB
# With this much unread, scheduling pauses...
PAUSE_BYTES = 8 * MIB
# ...and with this much, so does reading requests.
BUFFER_BYTES = 32 * MIB
STALL_SECONDS = 30.0

HISTORY_BUFFER_RECORDS = 100_000  # that wait for the database
# Without a lasting database: of ended applications and of evictions, and of hourly and of daily use.
MEMORY_HISTORY_ROWS = 20_000
MEMORY_USAGE_ROWS = 200_000
