"""Alibaba Cloud PAI: jobs from PAI-DLC, and quotas from PaiStudio."""
