"""What a plug-in imports to add a kind of reference. These names are public, and stay here from release to release."""

from configsvc.model.definitions import Reading
from configsvc.providers.secret_store import Deleted, Denied, Missing, NotText, SecretError, SecretStore, Unreachable

__all__ = ["Deleted", "Denied", "Missing", "NotText", "Reading", "SecretError", "SecretStore", "Unreachable"]
