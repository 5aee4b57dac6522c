"""What the real Hydra makes of a config."""

import operator
import os
import warnings
from unittest.mock import patch

import hydra
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

RLINF_RESOLVERS = {
    "multiply": operator.mul,
    "int_div": operator.floordiv,
    "subtract": operator.sub,
    "not": operator.not_,
}


def composed_by_hydra(path, overrides, env):
    """None where Hydra refuses it."""
    for name, function in RLINF_RESOLVERS.items():
        OmegaConf.register_new_resolver(name, function, replace=True)
    with patch.dict(os.environ, env), warnings.catch_warnings(action="ignore"):
        try:
            with hydra.initialize_config_dir(str(path.parent), version_base="1.1"):
                return OmegaConf.to_container(hydra.compose(path.name, overrides), resolve=True)
        except (HydraException, OmegaConfBaseException, RecursionError, ValueError):
            return None
