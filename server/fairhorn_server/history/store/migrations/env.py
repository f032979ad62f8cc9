"""Alembic runs this, inside the transaction that `versions.migrate` has begun."""

from alembic import context

from fairhorn_server.history.store.schema import VERSION_TABLE

context.configure(
    connection=context.config.attributes["connection"], version_table=VERSION_TABLE, transactional_ddl=True
)
context.run_migrations()
