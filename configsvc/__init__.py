"""One validated store for the contexts of Talend, Pentaho and Python jobs."""
