description: A child that declares its parent's parameter
variables:
  CUSTOMER_NAME: {parameter: true}
  mycount: {type: int, default: 0}
returns:
  nb_line: {type: int}
  code: {type: int, required: false}
