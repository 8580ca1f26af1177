"""Turn what an importer found into documents."""
