from tests.support.remote_runner import few_retries, leases, relay, runner, server_with_vault, vault_runner  # noqa: F401
