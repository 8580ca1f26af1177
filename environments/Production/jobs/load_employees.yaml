hr_db.pool_max: 20
batch_size: 5000
