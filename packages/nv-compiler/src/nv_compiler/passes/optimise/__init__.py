"""Passes that change only the speed."""
