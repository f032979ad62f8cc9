"""Trying a change of queues beside the scheduler that is in charge."""

from tests.cluster.builders import node
from tests.cluster.processes import free_address
from tests.cluster.waiting import eventually
from tests.kube.bench import job, logged, queues
from tests.kube_gangs.workloads import leaf
from tests.recipes.page import blocks


async def test_an_observer_shows_what_a_new_file_would_do_and_does_none_of_it(
    kube, proxy, fairhorn, tmp_path
):
    address, file = free_address(), tmp_path / "new.yaml"

    def run(line, *more):
        words = line.replace("127.0.0.1:9071", address).replace("new.yaml", str(file)).split()
        return fairhorn(*words[1:], *more, env={"TMPDIR": str(tmp_path)})

    async def said(verdict):
        return {line["pod"] for line in await kube.until_logged(observer, verdict)}

    await kube.create(node("a", {"cpu": "4"}))
    await kube.start_with(leaf("ml", 1), leaf("spare"), leaf("old"))
    for body in (job("train-0", "ml"), job("borrower", "spare"), job("legacy", "old")):
        await kube.place(body)
    waiting = [job("train-1", "ml"), job("train-2", "ml")]
    await kube.create(*waiting)

    (start,), questions = (each.splitlines() for each in blocks("Try a change of queues on the live cluster"))
    file.write_text(queues(leaf("ml", 2), leaf("spare")))
    observer = run(start, "--kubeconfig", proxy.kubeconfig)
    assert await said("would bind") == {"default/train-1"}
    assert await said("would reject") == {"default/legacy"}
    for line, expected in zip(questions, (" ml ", "Node:     a"), strict=True):
        command = run(line)
        assert await command.exited() == 0 and expected in command.output, command.output
    assert not logged(observer, "would delete")

    owed = {"resources": {"guaranteed": {"vcore": "3"}}, "properties": {"preemption.delay": "1ms"}}
    file.write_text(queues(leaf("ml", **owed), leaf("spare")))
    assert await said("would delete") <= {"default/borrower", "default/legacy"}
    await eventually(lambda: len(logged(observer, "would queue")) >= 4)
    assert await kube.none_bound(waiting)
    assert not [each for verb in ("POST", "PUT", "PATCH", "DELETE") for each in proxy.seen(verb)]
