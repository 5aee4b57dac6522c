"""The fields that are kept of each kind of object. Environments, commands and other annotations are not among them."""

# ruff: noqa: F403
from trainsleuth.platforms.kubernetes.objects.common import *
from trainsleuth.platforms.kubernetes.objects.events import *
from trainsleuth.platforms.kubernetes.objects.jobs import *
from trainsleuth.platforms.kubernetes.objects.nodes import *
from trainsleuth.platforms.kubernetes.objects.pods import *
from trainsleuth.platforms.kubernetes.objects.queues import *
from trainsleuth.platforms.kubernetes.objects.replies import *
