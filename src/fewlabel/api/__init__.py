"""The public functions, which `fewlabel` exports."""
