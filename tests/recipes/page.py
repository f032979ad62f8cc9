"""The commands of docs/recipes.md."""

import re

from tests.cluster.admin import ROOT


def blocks(heading, language="sh"):
    """Those under a heading, up to the next."""
    sections = re.split(r"(?m)^#+ (.*)\n", (ROOT / "docs" / "recipes.md").read_text())
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", sections[sections.index(heading) + 1])
