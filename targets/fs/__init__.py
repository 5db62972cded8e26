"""The file layer: paths, listings, atomic writes, locks and remote files. It knows nothing of formats."""
