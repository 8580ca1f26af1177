"""Two tasks of one run. In a DAG, put Airflow's @task on each, and make the last line the DAG's body."""

import configsvc


def choose_revision() -> int | None:
    """Only this number goes from task to task, since Airflow stores and shows what a task returns."""
    return configsvc.fetch(job="load_employees").revision


def load_employees(revision: int | None) -> None:
    """Fetches when it runs, not when the file is parsed. A push or a retry in between changes nothing."""
    context = configsvc.fetch(job="load_employees", at=revision, set={"full_load": True})
    print(f"Loading from {context['jdbc_url']} in batches of {context['batch_size']}")


if __name__ == "__main__":
    load_employees(choose_revision())
