"""Three-way merge of YAML documents, variable by variable."""
