host: hr.prod.example.com
user: etl
# A demo, so that the example needs no set-up. Seal a real one with `ctx secret set`, or keep it in a secret store.
password: {file: environments/demo-password.txt}
pool_max: 10
