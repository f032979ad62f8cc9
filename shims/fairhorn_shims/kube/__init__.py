"""The Kubernetes shim: turns a cluster's objects into si.v1 calls, and the decisions into API calls.

Its public interface is `fairhorn kube`; the names here are for that command.
"""

from fairhorn_shims.kube.admin_front import serve_admin
from fairhorn_shims.kube.configuration import CONFIGURATION_INVALID, QueueFile
from fairhorn_shims.kube.options import Options, OptionsError
from fairhorn_shims.kube.shim import Shim

__all__ = ["CONFIGURATION_INVALID", "Options", "OptionsError", "QueueFile", "Shim", "serve_admin"]
