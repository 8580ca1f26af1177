host: localhost
user: developer
password: {env: HR_DEV_PASSWORD}
log_level: DEBUG
