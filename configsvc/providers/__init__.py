"""Read references: the only room that touches OS variables, referenced files and Vault.

Every failure comes back as a problem that holds no secret. Importing it loads no library.
"""

from configsvc.providers.table import Providers

__all__ = ["Providers"]
