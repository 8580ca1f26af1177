description: The parent
variables:
  CUSTOMER_NAME: {parameter: true}
