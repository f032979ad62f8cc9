"""The records that the rest of the core works on. docs/architecture.md defines their terms."""
