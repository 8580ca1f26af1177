"""What a change does: diff, impact, promotion and three-way merge. All of it is pure."""
