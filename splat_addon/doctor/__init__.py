"""The long self-test, whose report is fit to paste into a bug report."""
