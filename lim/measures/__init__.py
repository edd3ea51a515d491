"""Your own tables, in a checkout. docs/extending.md says how to add one."""
