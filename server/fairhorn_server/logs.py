"""Logs: JSON lines, or aligned text on a terminal. Others' text goes in fields, which both forms escape."""

import logging
import sys
from collections.abc import Iterable, Mapping

import structlog

# The names and numbers of YuniKorn's `log.level`.
_LEVELS = {
    **dict.fromkeys(("debug", "-1"), logging.DEBUG),
    **dict.fromkeys(("info", "0"), logging.INFO),
    **dict.fromkeys(("warn", "warning", "1"), logging.WARNING),
    **dict.fromkeys(("error", "2"), logging.ERROR),
    **dict.fromkeys(("dpanic", "panic", "fatal", "3", "4", "5"), logging.CRITICAL),
}
_server_logger = logging.getLogger("fairhorn_server")

log: structlog.stdlib.BoundLogger = structlog.wrap_logger(
    _server_logger, wrapper_class=structlog.stdlib.BoundLogger
)


def configure_logging(level: str = "info") -> None:
    """Send the whole process's logs, its libraries' too, to standard error."""
    common: list[structlog.typing.Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    rendering: list[structlog.typing.Processor] = [structlog.processors.JSONRenderer()]
    if sys.stderr.isatty():
        plain = structlog.dev.plain_traceback
        rendering = [_escape, structlog.dev.ConsoleRenderer(repr_native_str=True, exception_formatter=plain)]
    formatter = structlog.stdlib.ProcessorFormatter
    handler = logging.StreamHandler()
    handler.setFormatter(
        formatter(foreign_pre_chain=common, processors=[formatter.remove_processors_meta, *rendering])
    )
    logging.basicConfig(handlers=[handler], level=_LEVELS[level.lower()], force=True)
    for library in ("asyncio", "grpc", "aiohttp", "alembic"):
        logging.getLogger(library).setLevel(logging.WARNING)
    structlog.configure(
        processors=[structlog.stdlib.filter_by_level, *common, formatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )


def follow_levels(extra_configs: Iterable[Mapping[str, str]]) -> None:
    """Log at the most talkative level that any RM wants, so that none can silence another."""
    own = logging.getLogger().level
    wanted = (_LEVELS.get(extra.get("log.level", "").strip().lower(), own) for extra in extra_configs)
    _server_logger.setLevel(min(wanted, default=logging.NOTSET))


def _escape(_logger: object, _method: str, entry: structlog.typing.EventDict) -> structlog.typing.EventDict:
    """The console renderer writes these two as they are."""
    for field, kept in (("event", ""), ("exception", "\n")):
        if isinstance(text := entry.get(field), str):
            entry[field] = "".join(c if c.isprintable() or c in kept else ascii(c)[1:-1] for c in text)
    return entry
