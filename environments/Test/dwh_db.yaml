dwh_host: dwh.test.example.com
