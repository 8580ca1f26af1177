dwh_db.dwh_schema: globex
