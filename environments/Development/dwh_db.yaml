dwh_host: localhost
dwh_port: 5433
