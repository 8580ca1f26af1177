description: Writes one customer's payroll file for a month
uses:
  - {group: hr_db, prefix: hr_}
  - common.outbox
variables:
  month:       {parameter: true, pattern: '\d{4}-\d{2}', description: "The month to pay, as 2026-01"}
  cost_centre: {per_customer: true}
  output_file: {type: path, default: {template: "${outbox}/payroll_${cost_centre}_${month}.csv"}}
