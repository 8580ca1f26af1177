host: hr.test.example.com
user: etl_test
password: {env: HR_TEST_PASSWORD}
