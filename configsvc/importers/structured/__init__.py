"""Read JSON, YAML and TOML files of settings, as Airflow, Dynaconf, Rails and Spring use them."""
