"""asv imports every module in its folder, so this one holds nothing that needs a GPU or a plot."""
