"""What a configuration is: types, schemas, definitions and problems, and how documents become a Snapshot."""
