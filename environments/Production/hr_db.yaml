host: hr.prod.example.com
user: etl
# A demo, so that the example needs no set-up. Keep a real secret in Vault, or in a file outside the workspace.
password: {file: environments/demo-password.txt}
pool_max: 10
