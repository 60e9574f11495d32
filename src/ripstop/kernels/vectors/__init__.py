"""The loops over series and steps."""
