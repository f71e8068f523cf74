"""Between MuData or AnnData and arrays: pairing, validation, key names and storage."""
