"""Where the Kubernetes API has Fairhorn's explanations. The chart spells these out too."""

GROUP = "visibility.fairhorn.io"
VERSION = "v1alpha1"
RESOURCE = "explanations"
KIND_SEPARATOR = ":"
"""As in `job:train`, since an object's name cannot hold a slash. A name without it is a pod's."""
