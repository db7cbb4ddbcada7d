"""pandas, for the modules that cannot work without it, or an ImportError that names the extra to install."""

from typing import TYPE_CHECKING

from ._optional import require

if TYPE_CHECKING:
    import pandas as pd
else:
    pd = require("pandas")

__all__ = ["pd"]
