"""Dynamic resource allocation. The shim turns slices and claims into data, and the scheduler picks.

`catalog` and `inventory` make a node's devices of the slices; `requests` makes an ask of a claim.
`results` makes a claim's allocation of what was picked, and `reservations` stores it before the bind.
`claims` knows who has which device. `supply` keeps the scheduler's nodes in step, and `tracker` its asks.
"""
