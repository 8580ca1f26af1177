"""Parse YAML with positions, and change entries without disturbing the text around them."""
