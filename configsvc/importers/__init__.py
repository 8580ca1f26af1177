"""Bring existing configuration into a workspace. An importer fills a Draft; its caller checks and saves that."""
