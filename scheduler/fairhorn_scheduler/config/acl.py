"""Access lists: "user1,user2 group1,group2"."""

from collections.abc import Callable

from fairhorn_contract.text import quote
from fairhorn_scheduler.config.model import Acl
from fairhorn_scheduler.config.names import WILDCARD, is_group_name, is_user_name
from fairhorn_scheduler.config.section import Section

_FORMAT = "write 'user1,user2 group1,group2', with no space after a comma"


def read_acl(queue: Section, key: str) -> Acl:
    text = queue.text(key)
    lists = text.split()
    if not lists:
        return Acl()
    if len(lists) > 2:
        queue.error(f"{key} {quote(text)} has more than two parts; {_FORMAT}", key)
        return Acl()
    if len(lists) == 1:
        lists.insert(0 if text.startswith(" ") else 1, "")
    users, groups = lists
    if WILDCARD in lists:
        return Acl(everyone=True)
    if users.endswith(",") and groups:
        queue.warn(f"{key}: {quote(groups)} follows a space, so it names groups; {_FORMAT}", key)

    def names(listed: str, kind: str, is_valid: Callable[[str], bool]) -> frozenset[str]:
        valid = set()
        for name in dict.fromkeys(listed.split(",")):
            if is_valid(name):
                valid.add(name)
            elif name:
                queue.warn(f"{key}: {quote(name)} is not a {kind} name and admits no one", key)
        return frozenset(valid)

    return Acl(users=names(users, "user", is_user_name), groups=names(groups, "group", is_group_name))
