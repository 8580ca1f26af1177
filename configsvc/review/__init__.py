"""Work out what a change does: its diff, its impact, a promotion, a rollback or a merge."""
