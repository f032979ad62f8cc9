"""What one live application has used so far."""

from functools import lru_cache

from msgspec.structs import replace

from fairhorn_contract.tags import GANG_MIN, MAX_RUNTIME
from fairhorn_contract.units import parse_duration
from fairhorn_scheduler import ApplicationAdded, AppState, AskSpec, Charge, Placed

from ..translate.values import pod_name
from .records import Account, Application, Charged, Outcome, Replay, Tasks


class Meter:
    """Counts allocations of one kind, with two additions for each start or end and none for each resource.

    A start at time t adds 1 to `change` and t to `offset`, and an end takes them away. By time T they have
    then used `change * T - offset` seconds more than if nothing had changed. Times count from the last cut.
    """

    __slots__ = ("change", "charge", "ends", "offset", "tasks")

    def __init__(self, charge: Charge, tasks: Tasks) -> None:
        self.charge = charge  # exact, so that an account whose parts have all ended holds nothing
        self.tasks = tasks  # as of the last fold
        self.change = 0
        self.offset = 0.0
        self.ends = 0


class Run:
    __slots__ = (
        "account",
        "added",
        "charge",
        "first_meter",
        "folded_at",
        "idle_since",
        "is_stored",
        "meter",
        "meters",
        "number",
        "other_meters",
        "pod",
        "replays",
        "spec",
        "started_at",
        "state",
        "submitted_at",
    )

    # Where the last placement was counted, which holds for the next with this spec and this charge.
    meter: Meter
    # Counts each allocation that `other_meters` does not name. Most applications need no other.
    first_meter: Meter

    def __init__(self, added: ApplicationAdded, number: int, now: float) -> None:
        self.added = added
        self.number = number
        self.account = Account(added.partition, added.queue, added.spec.user)
        self.state = AppState.NEW
        self.submitted_at = self.folded_at = self.idle_since = now
        self.started_at: float | None = None
        self.pod: str | None = None
        self.is_stored = False
        self.meters: dict[tuple[Charge, bool], Meter] = {}
        self.other_meters: dict[str, Meter] = {}
        self.replays: dict[tuple[Meter, float, float], Replay] = {}
        self.spec: AskSpec | None = None
        self.charge: Charge = ()

    def meter_for(self, placed: Placed, asked_at: float, started_at: float) -> Meter:
        spec, charge = placed.spec, placed.charge
        meter = self.meters.get((charge, spec.placeholder))
        if meter is None:
            declared = _seconds(spec.tags[MAX_RUNTIME]) if MAX_RUNTIME in spec.tags else 0.0
            tasks = Tasks(_stored(charge), asked_at, spec.placeholder, spec.priority, declared)
            meter = self.meters[charge, spec.placeholder] = Meter(charge, tasks)
            if len(self.meters) == 1:
                self.first_meter = meter
        if asked_at < self.submitted_at:
            self.submitted_at = asked_at
        if not spec.placeholder and (self.started_at is None or started_at < self.started_at):
            self.started_at, self.pod = started_at, pod_name(placed.identity.tags) or None
        return meter

    def meter_of(self, key: str) -> Meter:
        return self.other_meters.get(key, self.first_meter)

    def recharged(self, old: Tasks, charge: Charge, now: float) -> Meter:
        tasks = replace(old, resources=_stored(charge), asked_at=now, count=0, seconds=0.0, running=0)
        return self.meters.setdefault((charge, old.placeholder), Meter(charge, tasks))

    def application(self, now: float, *, has_ended: bool) -> Application:
        """Its meters must have been folded."""
        spec, ended_at = self.added.spec, now
        if self.state in (AppState.COMPLETING, AppState.COMPLETED):
            outcome, ended_at = Outcome.COMPLETED, self.idle_since
        elif self.state in (AppState.FAILING, AppState.FAILED):
            outcome = Outcome.FAILED
        else:
            outcome = Outcome.REMOVED if has_ended else Outcome.UNKNOWN
        gang = spec.tags.get(GANG_MIN, "")
        return Application(
            self.added.partition,
            spec.id,
            self.account.queue,
            spec.user,
            spec.groups,
            outcome,
            self.submitted_at,
            self.started_at,
            ended_at,
            pod=self.pod,
            gang=min(int(gang), 2**31 - 1) if gang else 0,
            tasks=[meter.tasks for meter in self.meters.values()],
        )


def _stored(charge: Charge) -> Charged:
    return {name: amount if isinstance(amount, int) else float(amount) for name, amount in charge}


@lru_cache(maxsize=256)
def _seconds(duration: str) -> float:
    try:
        return parse_duration(duration)
    except ValueError:  # the core does not read a placeholder's
        return 0.0
