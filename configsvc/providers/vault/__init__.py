"""`{vault: MOUNT/PATH#KEY}`. `provider` is the way in, and only `transport` uses hvac."""
