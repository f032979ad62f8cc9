"""On which nodes would a job fit, and at what cost? Nothing here writes to the books.

`packer` is the one loop over domains and members. It works on a `trial`, and asks a chooser what each node
offers: `free_now` to place, `soonest` to reserve and to estimate, `eviction` to preempt.
"""
