"""The numerics: arrays in, frozen dataclasses out."""
