"""`fairhorn queues`."""

from fairhorn_cli import options


def queues(
    partition: options.Partition = "",
    output: options.Output = options.Format.TABLE,
    scheduler: options.Scheduler = options.DEFAULT_SCHEDULER,
    rm: options.Rm = "",
    token_file: options.TokenFile = None,
    tls_ca: options.TlsCa = None,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
) -> None:
    """Show the queue tree and what each queue uses.

    RUNNING and WAITING count applications. The bar measures use against the lowest maximum on the queue's
    path; root's maximum is the size of the cluster. Budgets follow in a table of their own.

    Examples:
      fairhorn queues
      fairhorn queues --scheduler batch.example.com:9070 --tls-ca ca.pem --token-file token
    """
    from fairhorn_cli.remote import endpoint, inspecting
    from fairhorn_cli.views import layout, lists

    with inspecting(endpoint(scheduler, token_file, tls_ca, tls_cert, tls_key), rm) as inspector:
        found = inspector.queues(partition)
    if output is options.Format.JSON:
        layout.show_json(found)
    else:
        layout.show([*lists.queue_tree(found), *lists.budget_table(found)])
