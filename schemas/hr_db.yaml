description: The HR database
variables:
  host:      {type: string, per_environment: true, distinct: true, description: Database server}
  port:      {type: port, default: 5432}
  database:  {type: string, default: hr}
  user:      {type: string, per_environment: true}
  password:  {type: string, secret: true, distinct: true}
  pool_min:  {type: int, default: 1, min: 1}
  pool_max:  {type: int, default: 4, max: 100}
  log_level: {type: string, choices: [DEBUG, INFO, WARN], default: INFO}
  jdbc_url:  {type: url, default: {template: "jdbc:postgresql://${host}:${port}/${database}"}}
rules:
  - check: pool_min <= pool_max
    message: The pool's minimum is above its maximum
  - check: log_level != "DEBUG"
    message: No debug logging here
    environments: [Production]
connection:
  url: "${jdbc_url}"
  user: "${user}"
  password: "${password}"
