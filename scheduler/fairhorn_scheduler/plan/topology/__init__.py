"""Packing by network domain. `layout` is what a job asks, `room` counts, and `packer` tries the domains."""
