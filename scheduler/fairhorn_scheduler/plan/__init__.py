"""On which nodes would a job fit, and at what cost? Nothing here writes to the books.

`search` is the way in, and `packer` the one loop over members; `topology` offers it one domain after another.
It works on a `trial`, and asks a chooser what each node offers: `free_now` to place, `soonest` to reserve and
to estimate, `eviction` to preempt.
"""
