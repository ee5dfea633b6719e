"""fp16 and int8: calibration images, each layer's sensitivity, and which layers stay in float."""
