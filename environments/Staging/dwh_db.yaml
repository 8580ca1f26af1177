dwh_host: dwh.staging.example.com
