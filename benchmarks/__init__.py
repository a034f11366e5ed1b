"""Measurements that take too long for the tests, or that depend on speed."""
