description: The real thing
