"""Training one model: episodes, augmentation, the objective, the loop and the export to ONNX."""
