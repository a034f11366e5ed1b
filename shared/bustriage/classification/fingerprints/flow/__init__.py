"""Follows the app's source backwards from an error, to the sentences that can get into its text."""
