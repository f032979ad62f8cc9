"""The aggregated API through which a namespace's users ask why their pods wait."""

from fairhorn_shims.kube.visibility.service import serve_visibility

__all__ = ["serve_visibility"]
