"""What the commands do: one module for each command, named after it, and the helpers they use in `shared/`.

These functions take plain arguments, return data and never print. A command that only calls the store or one other
package, such as `ctx token` or `ctx log`, has no module here.
"""
