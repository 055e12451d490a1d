"""Whether a later text replaces an earlier one."""
