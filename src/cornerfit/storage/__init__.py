"""The saved format, and the migration of each older one."""
