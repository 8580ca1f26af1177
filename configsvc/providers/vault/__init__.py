"""Read `{vault: MOUNT/PATH#KEY}` references from HashiCorp Vault through hvac. Start at `provider`."""
