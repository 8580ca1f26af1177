dwh_host: dwh.prod.example.com
