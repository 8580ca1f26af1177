description: Where the examples run
