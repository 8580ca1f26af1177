"""Ask one worker for thousands of different contexts at once, at ten times the usual estate. Linux only.

    python -m benchmarks.storm [CASE...] [--scale N] [--fetch KIND]

It takes wrk and etcd (Debian's `wrk` and `etcd-server`), and what `.ci/install` installs.
"""
