"""Read references. This is the only package that touches OS variables, referenced files and secret stores."""
