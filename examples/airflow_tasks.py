"""Two tasks of one run. In a DAG, put Airflow's @task on each, and make the last line the DAG's body."""

from datetime import UTC, datetime

import configsvc


def choose_time() -> str:
    """Only this time goes from task to task, since Airflow stores and shows what a task returns."""
    return datetime.now(UTC).isoformat()


def load_employees(time: str) -> None:
    """Fetches when it runs, not when the file is parsed. A later push or stage of a rollout changes nothing."""
    context = configsvc.fetch(job="load_employees", at=time, set={"full_load": True})
    print(f"Loading from {context['jdbc_url']} in batches of {context['batch_size']}")


if __name__ == "__main__":
    load_employees(choose_time())
