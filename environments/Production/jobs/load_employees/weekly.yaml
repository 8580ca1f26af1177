full_load: true
