description: The warehouse, which jobs reach with their machine's client certificate
variables:
  dwh_host:   {type: string, per_environment: true, distinct: true, description: Warehouse server}
  dwh_port:   {type: port, default: 5432}
  dwh_schema: {type: string, default: core, pattern: "[a-z][a-z0-9_]*", description: Where loads write}
  dwh_url:
    type: url
    default: {template: "jdbc:postgresql://${dwh_host}:${dwh_port}/dwh?currentSchema=${dwh_schema}"}
connection:
  url: "${dwh_url}"
