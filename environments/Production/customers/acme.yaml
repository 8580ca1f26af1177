dwh_db.dwh_schema: acme
