description: Runs once for each employee
variables:
  EMP_ID: {type: int, parameter: true}
  EMP_NAME: {parameter: true}
  EMP_SALARY: {type: int, parameter: true, thousands: ","}
