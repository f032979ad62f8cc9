"""The stored format's version: migrating up to it, and refusing a later one."""

from pathlib import Path

from sqlalchemy import Connection, column, inspect, select, table

from ..records import Unusable
from . import schema
from .database import Database


def migrate(database: Database) -> None:
    """All or nothing, and one replica at a time."""
    with database.writing() as connection:
        if not inspect(connection).has_table(schema.VERSION_TABLE) or not is_current(database, connection):
            from alembic import command, config  # slow to import, and seldom needed

            settings = config.Config(attributes={"connection": connection})
            folder = str(Path(__file__).with_name("migrations"))
            settings.set_main_option("script_location", folder.replace("%", "%%"))
            command.upgrade(settings, schema.VERSION)


def is_current(database: Database, connection: Connection) -> bool:
    """Raises Unusable if a later release has migrated the database."""
    found = connection.scalar(select(column("version_num")).select_from(table(schema.VERSION_TABLE))) or "0"
    if not found.isdecimal() or int(found) > int(schema.VERSION):
        raise Unusable(
            f"{database.name} holds a history of version {found}, and this release knows only up to "
            f"{schema.VERSION}; run a later release, or restore a backup from before the upgrade"
        )
    return bool(found == schema.VERSION)
