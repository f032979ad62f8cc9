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
    path; root's maximum is the size of the cluster. Budgets and GPUs follow in tables of their own.

    Examples:
      fairhorn queues
      fairhorn queues --scheduler batch.example.com:9070 --tls-ca ca.pem --token-file token
    """
    from fairhorn_cli.remote import endpoint, inspecting
    from fairhorn_cli.views import devices, layout, lists
    from fairhorn_contract.devices import is_gpu

    with inspecting(endpoint(scheduler, token_file, tls_ca, tls_cert, tls_key), rm) as inspector:
        found = inspector.queues(partition)
        if output is options.Format.JSON:
            layout.show_json(found)
            return
        layout.show([*lists.queue_tree(found), *lists.budget_table(found)])
        has_gpus = any(is_gpu(name) for queue in found if queue.path == "root" for name in queue.max)
        if has_gpus and (lines := devices.device_table(inspector.nodes(partition))):
            layout.show(lines)
