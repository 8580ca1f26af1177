"""The browser pages, under `/ui/{project}/`."""
