"""A caller's values, checked before anything is sent."""
