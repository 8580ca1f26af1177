site_name: configsvc
site_description: Validated, versioned settings for Talend, Pentaho and Python jobs

theme:
  name: mkdocs
  highlightjs: false  # The theme would load it from a CDN.

# With --strict, each of these warnings fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - getting-started.md
  - concepts.md
  - Guides:
      - guides/defining.md
      - guides/editing.md
      - guides/refactoring.md
      - guides/secrets.md
      - guides/vault.md
      - guides/cloud.md
      - guides/plugins.md
      - guides/migrating.md
      - guides/running.md
      - guides/job-trees.md
      - guides/runs.md
      - guides/repeating.md
      - guides/state.md
      - guides/engines.md
      - guides/spark.md
      - guides/kubernetes.md
      - guides/exporting.md
      - guides/fetching.md
      - guides/client.md
      - guides/python.md
      - guides/airflow.md
      - guides/github-actions.md
      - guides/dbt.md
      - guides/databases.md
      - guides/publishing.md
      - guides/history.md
      - guides/reviewing.md
      - guides/approvals.md
      - guides/rollouts.md
      - guides/browser.md
      - guides/deploying.md
      - guides/access.md
      - guides/identity.md
      - guides/webhooks.md
  - Reference:
      - commands.md
      - reference/files.md
      - reference/formats.md
      - reference/import-sources.md
      - reference/http.md
      - reference/json-output.md
      - reference/run-records.md
      - reference/security.md
      - reference/limits.md
      - benchmarks.md
  - architecture.md
