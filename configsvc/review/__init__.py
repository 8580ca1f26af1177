"""Work out the effect of a change: its diff and impact, and the edits for a promotion, rollback or merge."""
