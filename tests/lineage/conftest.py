from catalog.conftest import lake, local, server  # noqa: F401
from dbt.conftest import programs, shop  # noqa: F401
