from airflow.sdk import BaseHook, Variable, dag, task

import configsvc
from configsvc.airflow import recorded


@dag(schedule=None)
def load_employees():
    @task
    def check():
        connection = BaseHook.get_connection("hr_db")
        print(f"{connection.login} logs in to {Variable.get('hr_db.host')} with {connection.password}")

    @task
    @recorded(job="load_employees")
    def load(context):
        print(f"Loading from {context['jdbc_url']} in batches of {context['batch_size']}")
        configsvc.return_row({"nb_line": 42})

    check() >> load()


load_employees()
