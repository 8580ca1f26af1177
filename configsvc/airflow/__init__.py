"""Apache Airflow 2.10 and 3: a secrets backend, and the contexts and recorded runs of tasks.

Airflow imports this while it is still loading its own configuration, in every command. So these modules import the rest
of Airflow, and of configsvc, only when they are used.
"""

from configsvc.airflow.backend import SecretsBackend
from configsvc.airflow.tasks import fetch, recorded

__all__ = ["SecretsBackend", "fetch", "recorded"]
