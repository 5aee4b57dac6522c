"""What the diagnosis of a GPU node reads beyond a job's resources."""

from typing import Any

from trainsleuth.platforms.kubernetes.resources import Resource

GPU_RESOURCES: tuple[Resource[Any], ...] = ()
