description: Production's settings on servers of its own
extends: Production
