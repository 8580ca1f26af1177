"""Find, read and edit a workspace: the user's folder with schemas/ and environments/."""
