"""Models as files, pickles and ONNX graphs."""
