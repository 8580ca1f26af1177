host: hr.staging.example.com
user: etl_staging
password: {vault: secret/staging/hr#password}
