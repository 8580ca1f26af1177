"""The JSON routes that manage a project. The routes that runners fetch from are in `server/fetch/`."""
