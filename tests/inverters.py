"""Settings with which each inverter trains in a moment."""

TINY = {
    "SVMInverter": {},
    "PairedDictionary": {"n_atoms": 48, "n_iter": 6, "batch_size": 128},
    "DeconvInverter": {"channels": 8, "n_steps": 60},
    "ConvDeconv": {"channels": (4, 2, 4), "n_steps": 60},
}
