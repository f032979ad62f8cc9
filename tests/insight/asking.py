"""The reader's answers, taken whole."""


def explain(scheduler, name):
    return list(filter(None, scheduler.reader.explain(name)))


def dry_run(scheduler, partition, app, asks):
    (answer,) = filter(None, scheduler.reader.dry_run(partition, app, asks))
    return answer


def waiting(scheduler, application_ids=None):
    for partition in scheduler.reader.partitions():
        yield from filter(None, partition.reasons(application_ids))


def first_reason(scheduler, application_id):
    return next((asks.reason for asks in waiting(scheduler, [application_id])), None)
