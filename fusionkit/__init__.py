"""Quality-aware speaker verification. Names load on first use, so that importing is quick."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from fusionkit.api import *  # noqa: F403
    from fusionkit.plugin_api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        for module in ("fusionkit.plugin_api", "fusionkit.api"):
            if not name.startswith("_") and name in (found := import_module(module)).__all__:
                return getattr(found, name)
        raise AttributeError(f"module 'fusionkit' has no attribute '{name}'")
