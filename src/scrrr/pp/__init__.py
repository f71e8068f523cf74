"""Preprocessing: from tables and counts to data that is ready to fit."""
