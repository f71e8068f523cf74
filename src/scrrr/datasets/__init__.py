"""Simulated and published Patch-seq data."""
