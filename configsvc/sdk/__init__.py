"""The public Python API, which `configsvc` exports."""
