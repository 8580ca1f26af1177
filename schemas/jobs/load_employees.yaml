description: Copies employees from HR into the warehouse
uses:
  - hr_db
  - dwh_db
  - common.inbox
variables:
  batch_size: {type: int, default: 1000, min: 1}
  full_load:  {type: bool, default: false, description: Reload everyone instead of the changes}
returns:
  nb_line: {type: int}
